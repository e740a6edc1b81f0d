package java.ajaxtrace;

import java.util.List;

/** The subscribers of Mutiny's {@code Uni}, each of which works for the request that subscribed. */
@Integration(packages = "io.smallrye.")
final class Mutiny {
    private static final String PACKAGE = "io/smallrye/mutiny/";
    private static final String NESTED = PACKAGE + "operators/uni/*$*";
    private static final String BASE = PACKAGE + "operators/uni/UniOperatorProcessor";
    private static final String OTHERS = PACKAGE + "*/Uni*Subscriber";

    /** Each comes at most once. */
    private static final String STEPS = "onItem|onFailure";

    Mutiny(Integrations all) {
        List<Hook> hooks = all.library("Mutiny", PACKAGE + "Uni", "the requests of work in Mutiny").newVariant();
        hooks.add(all.owners.making(NESTED).also(OTHERS, "<init>", "("));
        hooks.add(all.owners.running(NESTED, STEPS, true).also(BASE, STEPS, "(").also(OTHERS, STEPS, "("));
    }
}
