package java.ajaxtrace;

import java.util.List;

/** Reactor's subscribers, each of which works for the request that subscribed, whoever signals it. */
@Integration(packages = "reactor.")
final class Reactor {
    private static final String PACKAGE = "reactor/core/publisher/";
    private static final String SCHEDULER = "reactor/core/scheduler/";

    /** With these two patterns go all subscribers and subscriptions. */
    private static final String NESTED = PACKAGE + "*$*";

    private static final String OTHERS = PACKAGE + "*Subscriber";
    private static final String STEPS = "onSubscribe|onNext|tryOnNext|request|run";
    private static final String LAST_STEPS = "onComplete|onError|cancel";

    Reactor(Integrations all) {
        Subscribers subscribers = all.subscribers;
        List<Hook> hooks = all.library("Reactor", PACKAGE + "Mono", "the requests of work in Reactor").newVariant();
        hooks.add(subscribers.making(NESTED).also(OTHERS, "<init>", "(")
                .also(SCHEDULER + "*Task", "<init>", "(").also(SCHEDULER + "*Runnable", "<init>", "("));
        hooks.add(subscribers.running(NESTED, STEPS, false).also(OTHERS, STEPS, "(")
                .also(SCHEDULER + "*Task", "call|run", "()").also(SCHEDULER + "*Runnable", "run", "()"));
        hooks.add(subscribers.running(NESTED, LAST_STEPS, true).also(OTHERS, LAST_STEPS, "("));
        hooks.add(Tasks.servingAll("reactor/pool/SimpleDequePool", "drainLoop").ifPresent()
                .also("reactor/netty/internal/shaded/reactor/pool/SimpleDequePool", "drainLoop", "(").ifPresent());
        String consumer = "Ljava/util/function/Consumer;";
        hooks.add(Owners.subscribing(PACKAGE + "Flux", "subscribe", "(" + consumer + consumer + "Ljava/lang/Runnable;L"));
        hooks.add(Owners.sharing(PACKAGE + "FluxCreate", "subscribe", "(").also(PACKAGE + "SinkMany*", "subscribe", "(")
                .also(PACKAGE + "*Processor", "subscribe", "(Lreactor/core/CoreSubscriber;"));
    }
}
