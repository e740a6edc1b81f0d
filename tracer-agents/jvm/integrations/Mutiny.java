package java.ajaxtrace;

import java.util.List;

/** The subscribers of Mutiny, each of which works for the request that subscribed. */
@Integration(packages = "io.smallrye.")
final class Mutiny {
    private static final String PACKAGE = "io/smallrye/mutiny/";
    private static final String NESTED = PACKAGE + "operators/uni/*$*";
    private static final String BASE = PACKAGE + "operators/uni/UniOperatorProcessor";
    private static final String OTHERS = PACKAGE + "*/Uni*Subscriber";

    /** Each comes at most once. */
    private static final String STEPS = "onItem|onFailure";

    private static final String MULTI = PACKAGE + "operators/multi/";
    private static final String IN_MULTI = MULTI + "*$*";
    private static final String MULTI_BASE = MULTI + "MultiOperatorProcessor";
    private static final String CONSUMERS = PACKAGE + "subscription/Subscribers$*";

    Mutiny(Integrations all) {
        List<Hook> hooks = all.library("Mutiny", PACKAGE + "Uni", "the requests of work in Mutiny").newVariant();
        hooks.add(all.owners.making(NESTED).also(OTHERS, "<init>", "("));
        hooks.add(all.owners.running(NESTED, STEPS, true).also(BASE, STEPS, "(").also(OTHERS, STEPS, "("));
        hooks.add(all.owners.making(IN_MULTI).also(CONSUMERS, "<init>", "("));
        hooks.add(runningInMulti(all.owners, "onItem|onNext|request|run", false));
        hooks.add(runningInMulti(all.owners, "onFailure|onError|onCompletion|onComplete|cancel", true));
        hooks.add(Owners.subscribing(PACKAGE + "groups/MultiSubscribe", "with", "(L" + PACKAGE + "Context;"));
        hooks.add(Owners.sharing(MULTI + "builders/EmitterBasedMulti", "subscribe", "(").also(MULTI + "processors/*Processor", "subscribe", "("));
    }

    private static Hook runningInMulti(Owners owners, String steps, boolean isLast) {
        return owners.running(IN_MULTI, steps, isLast).also(MULTI_BASE, steps, "(").also(CONSUMERS, steps, "(");
    }
}
