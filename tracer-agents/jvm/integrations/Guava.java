package java.ajaxtrace;

/** Guava's futures and its sequential executor run one request's work on another's stack. */
@Integration(packages = "com.google.common.")
final class Guava {
    private static final String PACKAGE = "com/google/common/util/concurrent/";

    Guava(Integrations all) {
        all.library("Guava", PACKAGE + "AbstractFuture", "the requests of work that is shared through Guava")
                .newVariant()
                .add(Tasks.servingAll(PACKAGE + "AbstractFuture", "complete").evenIfStatic()
                        .also(PACKAGE + "SequentialExecutor$QueueWorker", "run", "(").ifPresent());
    }
}
