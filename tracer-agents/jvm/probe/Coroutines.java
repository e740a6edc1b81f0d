package java.ajaxtrace;

import java.util.ArrayDeque;
import java.util.Deque;

/**
 * Makes one call of a Kotlin suspend function, which is entered again each time that it goes on.
 *
 * <p>It may go on in another thread before the first has left it. So its call has a token before it
 * can suspend, and ajaxtrace puts the records in order.
 */
final class Coroutines {
    /** It makes a continuation of its own, and is passed that when it goes on. */
    static final int MACHINE = 0;

    /** It passes its caller's continuation on, and has ended once that goes on. */
    static final int TAIL_CALL = 1;

    /** It is the body of its continuation. */
    static final int LAMBDA = 2;

    private static final String SUBJECT = "the ends of some suspend functions";

    private static final class TailCall {
        final int function;
        final long token;

        TailCall(int function, long token) {
            this.function = function;
            this.token = token;
        }
    }

    private final Owners owners;
    private final Getter label = new Getter("label");

    /** By their own continuations. */
    private final Identities<Cause> calls = new Identities<>(SUBJECT, Budget.limit() / 32);

    /** By the continuation that they were passed, the innermost first. */
    private final Identities<Deque<TailCall>> tailCalls = new Identities<>(SUBJECT, Budget.limit() / 32);

    /** Tells a continuation that a traced function has made from one of a library's. */
    private final ClassValue<Boolean> isTraced = new ClassValue<Boolean>() {
        @Override
        protected Boolean computeValue(Class<?> type) {
            return Authors.isTraced(type.getName());
        }
    };

    Coroutines(Owners owners) {
        this.owners = owners;
    }

    /** May return null. */
    Path enter(int function, int form, Object continuation) throws ReflectiveOperationException {
        if (form != TAIL_CALL && isGoingOn(form, continuation)) {
            return goOn(function, continuation);
        }
        Path call = (Path) Probe.enter(function);
        if (call == null) {
            return null;
        }
        // Until it makes its own, a machine is known by its caller's.
        call.continuation = continuation;
        call.isMachine = form == MACHINE;
        if (form == LAMBDA) {
            adopt(call, continuation);
        } else if (form == TAIL_CALL && continuation != null) {
            Deque<TailCall> outer = tailCalls.get(continuation);
            Deque<TailCall> all = outer != null ? outer : new ArrayDeque<TailCall>(2);
            synchronized (all) {
                all.push(new TailCall(function, call.track.handOff()));
            }
            tailCalls.put(continuation, all);
        }
        return call;
    }

    /** A named function's continuation sets its label's highest bit before it calls that again. */
    private boolean isGoingOn(int form, Object continuation) throws ReflectiveOperationException {
        if (continuation == null || !isTraced.get(continuation.getClass())) {
            return false;
        }
        try {
            int step = (Integer) label.get(continuation);
            return form == LAMBDA ? step != 0 : step < 0;
        } catch (NoSuchMethodException handWritten) {
            return false;
        }
    }

    private void adopt(Path call, Object continuation) {
        Cause cause = call.track.cause();
        call.continuation = continuation;
        calls.put(continuation, cause);
        owners.assign(continuation, cause);
    }

    /** A continuation has been made, which goes on with {@code completion} when it is done. */
    void made(Track track, Object continuation, Object completion) {
        Path call = track.top;
        boolean isMachines = call.isMachine && completion != null && call.continuation == completion && isOwnOf(continuation);
        if (isMachines) {
            adopt(call, continuation);
        } else if (call.life() != Life.NONE) {
            owners.assign(continuation, track.cause());
        }
    }

    private boolean isOwnOf(Object continuation) {
        Class<?> type = continuation.getClass();
        return isTraced.get(type) && type.getSuperclass().getName().equals("kotlin.coroutines.jvm.internal.ContinuationImpl");
    }

    private Path goOn(int function, Object continuation) {
        Cause known = calls.get(continuation);
        Session session = Session.current;
        boolean isWanted = known != null || session != null && session.opensFlows || Tasks.isInFlow(Session.existingTrack());
        Track track = isWanted ? Session.track() : null;
        if (track == null) {
            return null;
        }
        Path call = known == null ? null : track.resume(function, known.token);
        if (call == null || call.life() != known.life) {
            // It began before the trace, or what it does now is not known to be its request's.
            if (call != null) {
                track.exit(call, Wire.TAG_LEFT_OPEN);
            }
            adopt(call = track.resume(function, Session.nextToken()), continuation);
        }
        call.continuation = continuation;
        return call;
    }

    void leave(Path call, Object result, boolean threw) {
        Object continuation = call.continuation;
        call.continuation = null;
        boolean isSuspended = result instanceof Enum && ((Enum<?>) result).name().equals("COROUTINE_SUSPENDED");
        // One that is muted has no token, so nothing could go on with it.
        if (isSuspended && call.level == 0 && call.token != 0 && call.track.suspend(call) != 0) {
            return;
        }
        Cause known = calls.get(continuation);
        Deque<TailCall> all = tailCalls.get(continuation);
        if (known != null && known.token == call.token) {
            calls.remove(continuation);
        } else if (all != null) {
            synchronized (all) {
                if (!all.isEmpty() && all.peek().token == call.token) {
                    all.pop();
                }
            }
        }
        call.exit(result, threw);
    }

    /** The functions to which it was passed have ended. */
    void goesOn(Object continuation, boolean withFailure) {
        Deque<TailCall> all = tailCalls.remove(continuation);
        Track track = all == null ? null : Session.track();
        if (track == null) {
            return;
        }
        synchronized (all) {
            while (!all.isEmpty()) {
                TailCall call = all.pop();
                track.resume(call.function, call.token).exit(null, withFailure);
            }
        }
    }
}
