package java.ajaxtrace;

import java.util.ArrayList;
import java.util.List;

/**
 * Vert.x 4 and 5. Each request has a context of its own, on which its work is dispatched.
 *
 * <p>A future's listeners run on the future's context, which is another request's if they share it.
 * So a listener is known by its own identity.
 */
@Integration(packages = "io.vertx.")
final class Vertx {
    private static final String SUBJECT = Tasks.SUBJECT;
    private static final String CORE = "io/vertx/core/";
    private static final String FUTURES = CORE + "impl/future/";
    private static final String HANDLER = "L" + CORE + "Handler;";

    private final Owners owners;
    private final Tasks listeners;

    Vertx(Integrations all) {
        owners = all.owners;
        listeners = new Tasks(all.authors, true);
        List<Hook> hooks = all.library("Vert.x", CORE + "Vertx", "the requests of work in Vert.x").newVariant();
        addContexts(hooks);
        addMessages(hooks);
        addFutures(hooks);
        String route = "io/vertx/ext/web/impl/RouteState";
        all.library("Vert.x Web", route, "its routes").newVariant().add(routing(route));
    }

    /** A path that ends in a wildcard is that of a filter or of another router. */
    private static Hook routing(String route) {
        final Getter path = new Getter("getPath");
        final Getter isExact = new Getter("isExactPath");
        return new Hook.Passive("routes", route, "handleContext", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                if (Steps.requestOf(track) != null && (Boolean) isExact.get(self)) {
                    Steps.route(track, path.get(self));
                }
                return null;
            }
        }.reads(route, path, isExact);
    }

    /** Dispatches nest, and one that began before the attach ends when all later ones have. */
    private void addContexts(List<Hook> hooks) {
        hooks.add(owners.making(CORE + "impl/DuplicatedContext"));
        hooks.add(new Hook(SUBJECT, CORE + "impl/VertxImpl", "beginDispatch", "(") {
            @Override
            Scope enter(Track track, Object self, Object context, Object second) {
                track.dispatches = track.dispatches != null ? track.dispatches : new ArrayList<Path>();
                track.dispatches.add(track.ownsDispatch ? null : Owners.workFor(track, owners.of(context), false));
                track.ownsDispatch = false;
                return null;
            }
        });
        hooks.add(new Hook.Passive(SUBJECT, CORE + "impl/VertxImpl", "endDispatch", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                List<Path> begun = track == null ? null : track.dispatches;
                Path root = begun == null || begun.isEmpty() ? null : begun.remove(begun.size() - 1);
                if (root != null) {
                    root.exit(null, false);
                }
                return null;
            }
        });
    }

    private void addMessages(List<Hook> hooks) {
        // A pipelined request is held back, and gets its context on another's stack.
        hooks.add(owners.handling(CORE + "http/impl/*ServerConnection", "handleMessage"));
        // The sender makes a copy for each consumer.
        hooks.add(owners.making(CORE + "eventbus/impl/MessageImpl"));
        hooks.add(new Hook.Passive(SUBJECT, CORE + "eventbus/impl/MessageConsumerImpl", "dispatch|dispatchMessage", "(") {
            @Override
            Scope enter(Track track, Object self, Object message, Object context) {
                owners.assign(context, owners.of(message));
                return null;
            }
        });
    }

    private void addFutures(List<Hook> hooks) {
        hooks.add(listening(FUTURES + "*", "addListener", "("));
        hooks.add(hearing(FUTURES + "*", "onSuccess", "(Ljava/lang/Object;)V").sees(Site.SELF)
                .also(FUTURES + "*", "onFailure", "(Ljava/lang/Throwable;)V").sees(Site.SELF)
                .also(FUTURES + "*", "complete", "(Ljava/lang/Object;Ljava/lang/Throwable;)V").sees(Site.SELF));
        hooks.add(Tasks.servingAll(FUTURES + "FutureImpl$ListenerArray", "onSuccess|onFailure|complete"));

        // In 5 a listener may be a lambda, whose own class takes no hook.
        for (String future : new String[] {FUTURES + "FutureImpl", CORE + "Future"}) {
            hooks.add(listening(future, "onComplete", "(" + HANDLER).optional());
            hooks.add(hearing(future, lambdas("onComplete"), "(" + HANDLER).evenIfStatic().optional());
        }
        hooks.add(new Hook.Passive(SUBJECT, FUTURES + "FutureBase", "emitResult|signalComplete", "(Ljava/lang/Object;") {
            @Override
            Scope enter(Track track, Object self, Object listener, Object second) {
                return listeners.isWaiting(listener) ? Owners.workFor(track, listeners.peek(listener), true) : null;
            }
        }.sees(2).evenIfStatic().optional());
        // Before 5.1, this lambda begins a dispatch and calls the listener.
        hooks.add(new Hook(SUBJECT, FUTURES + "FutureBase", lambdas("emitResult"), "(") {
            @Override
            Scope enter(Track track, Object self, Object listener, Object second) {
                track.ownsDispatch = listeners.isWaiting(listener);
                return track.ownsDispatch ? Owners.workFor(track, listeners.peek(listener), true) : null;
            }
        }.optional());
    }

    /** The names that javac may give the lambdas in a method. */
    private static String lambdas(String method) {
        StringBuilder names = new StringBuilder();
        for (int number = 0; number < 8; number++) {
            names.append("lambda$").append(method).append('$').append(number).append('|');
        }
        return names.toString();
    }

    /** The listener is the first argument, or the second if that is null. */
    private Hook listening(String owner, String method, String descriptorPrefix) {
        return new Hook.Passive(SUBJECT, owner, method, descriptorPrefix) {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                if (first != null || second != null) {
                    listeners.count(first != null ? first : second, Tasks.isInFlow(track) ? track.cause() : Cause.NOBODY);
                }
                return null;
            }
        };
    }

    private Hook hearing(String owner, String method, String descriptorPrefix) {
        return new Hook.Passive(SUBJECT, owner, method, descriptorPrefix) {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                Object listener = first != null ? first : second;
                if (!listeners.isWaiting(listener)) {
                    return null;
                }
                Cause cause = listeners.take(listener);
                // It runs once, so it may come any time after its request.
                return Tasks.isInFlow(track) && track.top.life() == cause.life && cause.life != Life.NONE
                        ? null
                        : Tasks.takeUp(track, cause);
            }
        };
    }
}
