package java.ajaxtrace;

import java.util.List;

/** Reactor's caches and sinks run one request's work on another's stack. */
@Integration(packages = "reactor.")
final class Reactor {
    private static final String PACKAGE = "reactor/core/publisher/";

    Reactor(Integrations all) {
        String lost = "the requests of work that is shared through Reactor";
        List<Hook> hooks = all.library("Reactor", PACKAGE + "Mono", lost).newVariant();
        hooks.add(Tasks.servingAll(PACKAGE + "MonoCacheTime$CoordinatorSubscriber", "signalCached")
                .also(PACKAGE + "FluxReplay$ReplaySubscriber", "onNext", "(")
                .also(PACKAGE + "SinkOneMulticast", "tryEmitValue", "(").ifPresent());
        hooks.add(all.tasks.making(PACKAGE + "MonoCacheTime$CacheMonoSubscriber"));
        hooks.add(all.tasks.running(PACKAGE + "Operators$MonoSubscriber", "complete", "(").sees(Site.SELF));
    }
}
