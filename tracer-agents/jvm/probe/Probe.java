package java.ajaxtrace;

/**
 * The entry points for rewritten code. Nothing thrown in here reaches the application.
 *
 * <p>A method keeps what it gets on entry in a local, and passes it back on the way out.
 *
 * <p>Those that every traced method calls have over 35 bytes of code each. HotSpot's first compiler
 * inlines anything shorter, which makes the application's frames larger than the interpreter's.
 */
public final class Probe {
    private Probe() {}

    /** Returns the call's path, or null if it is not recorded. */
    public static Object enter(int function) {
        try {
            Track track = Session.existingTrack();
            Path caller = track == null ? null : track.top;
            if (caller != null && caller.awaited != 0) {
                caller = track.callerOf(function);
            }
            return caller == null ? Session.enterOutsideFlow(function) : track.enter(caller, function);
        } catch (RuntimeException | VirtualMachineError e) {
            Session.dropped += e == Budget.SPENT ? 0 : 1;
            return null;
        }
    }

    /** Enters a method that opens a flow if the thread is in none. */
    public static Object enterRoot(int function) {
        try {
            Track track = Session.track();
            if (track == null) {
                return null;
            }
            Path caller = track.callerOf(function);
            return caller == null ? track.openRoot(function) : track.enter(caller, function);
        } catch (RuntimeException | VirtualMachineError e) {
            Session.dropped += e == Budget.SPENT ? 0 : 1;
            return null;
        }
    }

    public static void exit(Object token) {
        try {
            Path path = (Path) token;
            Track track = path == null ? null : path.track;
            if (track != null && track.live && (track.top == path || track.unwindTo(path))) {
                track.leave(path, Wire.TAG_RETURN);
            }
        } catch (RuntimeException | VirtualMachineError e) {
            // The caller's exit ends this call.
        }
    }

    /** Those that take an exception give it back, to be thrown on. */
    public static Throwable thrown(Throwable thrown, Object token) {
        try {
            Path path = (Path) token;
            if (path != null && path.track.live) {
                Throws.leaves(path, thrown);
                path.track.exit(path, Wire.TAG_THROW);
                passOnThrow(path);
            }
        } catch (RuntimeException | VirtualMachineError e) {
            // The caller's exit ends this call.
        }
        return thrown;
    }

    /** Ends the constructors whose {@code super(…)} was this call, which has thrown. */
    static void passOnThrow(Path path) {
        for (Path callee = path; callee.parent != null && callee.parent.awaited == callee.function; ) {
            callee = callee.parent;
            callee.awaited = 0;
            path.track.exit(callee, Wire.TAG_THROW);
        }
    }

    /** At a catch block. Ends calls that could not report their own throw, such as constructors. */
    public static void caught(Object path) {
        try {
            if (path != null && ((Path) path).track.top != path) {
                ((Path) path).track.unwindTo((Path) path);
            }
        } catch (RuntimeException | VirtualMachineError e) {
            // The method's own exit unwinds too.
        }
    }

    /** Before a constructor's {@code super(…)} or {@code this(…)}, and with 0 after it. */
    public static void initialising(Object path, int callee) {
        if (path != null) {
            ((Path) path).awaited = callee;
        }
    }

    /** These four are for a method that keeps no token, so that its frame is no larger. */
    public static void enterRecursive(int function) {
        try {
            if (enter(function) == null) {
                Track track = Session.existingTrack();
                Path caller = track == null ? null : track.innermost();
                if (caller != null) {
                    caller.unrecorded++;
                }
            }
        } catch (RuntimeException | VirtualMachineError e) {
            // Its exit will have no more room than this.
        }
    }

    public static void exitRecursive(int function) {
        try {
            Track track = Session.existingTrack();
            Path innermost = track == null ? null : track.innermost();
            if (innermost != null && innermost.unrecorded > 0) {
                innermost.unrecorded--;
            } else if (innermost != null) {
                exit(running(track, function));
            }
        } catch (RuntimeException | VirtualMachineError e) {
            // A caller's exit ends this call.
        }
    }

    public static Throwable thrownRecursive(Throwable thrown, int function) {
        try {
            Track track = Session.existingTrack();
            Path innermost = track == null ? null : track.innermost();
            if (innermost != null && innermost.unrecorded > 0) {
                innermost.unrecorded--;
            } else if (innermost != null) {
                thrown(thrown, running(track, function));
            }
        } catch (RuntimeException | VirtualMachineError e) {
            // A caller's exit ends this call.
        }
        return thrown;
    }

    public static void caughtRecursive(int function) {
        try {
            Track track = Session.existingTrack();
            Path path = track == null ? null : running(track, function);
            if (path != null && track.top != path) {
                track.unwindTo(path);
            }
        } catch (RuntimeException | VirtualMachineError e) {
            // The method's own exit unwinds too.
        }
    }

    /** The running call of a method that keeps no token, or null if that was not recorded. */
    private static Path running(Track track, int function) {
        for (Path path = track.innermost(); path != null; path = path.parent != null ? path.parent : path.outer) {
            // Beneath such a root, calls were ended while they still ran.
            if (path.unrecorded > 0 || path.parent == null && path.cause == Cause.UNKNOWN) {
                return null;
            } else if (path.function == function) {
                return path;
            }
        }
        return null;
    }

    /** These three are for a Kotlin suspend function, whose form is one of {@link Coroutines}. */
    public static Object enterSuspending(int function, int form, Object continuation) {
        try {
            Session session = Session.current;
            return session == null ? null : session.integrations.coroutines.enter(function, form, continuation);
        } catch (ReflectiveOperationException | RuntimeException | VirtualMachineError e) {
            Session.dropped += e == Budget.SPENT ? 0 : 1;
            return null;
        }
    }

    public static void exitSuspending(Object result, Object token) {
        leaveSuspending(result, token, null);
    }

    public static Throwable thrownSuspending(Throwable thrown, Object token) {
        leaveSuspending(null, token, thrown);
        return thrown;
    }

    private static void leaveSuspending(Object result, Object token, Throwable thrown) {
        try {
            Session session = Session.current;
            if (token != null && session != null) {
                if (thrown != null) {
                    Throws.leaves((Path) token, thrown);
                }
                session.integrations.coroutines.leave((Path) token, result, thrown != null);
            }
        } catch (RuntimeException | VirtualMachineError e) {
            // The caller's exit ends this call.
        }
    }

    /** After a method has created an object. Its path is null outside a flow. */
    public static void created(Object object, Object path, int site) {
        try {
            if (path != null) {
                tag(object, site);
            }
        } catch (VirtualMachineError e) {
            Session.dropped++;
        }
    }

    /** Before a method takes from a queue, which is null if it is known to be shared. */
    public static void taking(Object queue) {
        try {
            Tasks.taking(queue);
        } catch (RuntimeException | VirtualMachineError e) {
            Session.dropped++;
        }
    }

    /** These two surround a call of {@code Thread.sleep}, which before JDK 19 can take no hook. */
    public static void sleeping() {
        try {
            Session session = Session.current;
            Track track = Session.existingTrack();
            if (session != null && Waits.mayWait(track)) {
                session.integrations.waits.sleep(track);
            }
        } catch (RuntimeException | VirtualMachineError e) {
            Session.dropped += e == Budget.SPENT ? 0 : 1;
        }
    }

    public static void slept() {
        try {
            Waits.end(Session.existingTrack());
        } catch (RuntimeException | VirtualMachineError e) {
            // The next call or exit ends it.
        }
    }

    /** At the start of a JAX-RS resource's method. */
    public static void routed(String route) {
        try {
            Steps.route(Session.existingTrack(), route);
        } catch (RuntimeException | VirtualMachineError e) {
            Session.dropped++;
        }
    }

    /** At the start of a method that {@code --values} names: with its token for a value, and then with each argument. */
    public static void value(Object value, Object token) {
        try {
            Path path = (Path) token;
            // One that has a token is a suspend function that goes on.
            if (path != null && path.track.top == path && path.token == 0) {
                path.hasValues = true;
                if (value != path) {
                    Values.add(path, value);
                }
            }
        } catch (RuntimeException | VirtualMachineError e) {
            Session.dropped++;
        }
    }

    private static native void tag(Object object, int site);

    /** Enters a hooked method. Returns what to do when it ends, or null. */
    public static Object enterHook(int site, Object self, Object first, Object second) {
        Session session = Session.current;
        Hook hook = session == null ? null : session.integrations.at(site);
        if (hook == null) {
            return null;
        }
        try {
            return hook.enter(hook.track(), self, first, second);
        } catch (Exception | LinkageError | VirtualMachineError e) {
            try {
                hookFailed(hook.subject, e);
            } catch (VirtualMachineError noRoomToSay) {
                Session.dropped++;
            }
            return null;
        }
    }

    /** The argument that a hook has offered, or null. */
    public static Object offered(Object scope) {
        return scope instanceof Hook.Replacement ? ((Hook.Replacement) scope).argument : null;
    }

    /** An argument of the wrong type is not taken, as the cast would throw in the application. */
    public static Object choose(Object offered, boolean hasType, Object original) {
        try {
            if (offered != null && !hasType) {
                hookFailed("requests or tasks", new ClassCastException());
            }
        } catch (VirtualMachineError noRoomToSay) {
            Session.dropped++;
        }
        return hasType ? offered : original;
    }

    public static Object box(long number) {
        try {
            return number;
        } catch (VirtualMachineError e) {
            return null;
        }
    }

    public static Object box(double number) {
        try {
            return number;
        } catch (VirtualMachineError e) {
            return null;
        }
    }

    public static Object box(boolean flag) {
        return flag ? Boolean.TRUE : Boolean.FALSE;
    }

    public static void exitHook(Object result, Object scope) {
        leaveHook(result, scope, null);
    }

    public static Throwable thrownHook(Throwable thrown, Object scope) {
        leaveHook(null, scope, thrown);
        return thrown;
    }

    private static void leaveHook(Object result, Object scope, Throwable thrown) {
        try {
            if (scope != null && Session.current != null) {
                if (thrown != null && scope instanceof Path) {
                    Throws.leaves((Path) scope, thrown);
                }
                ((Hook.Scope) scope).exit(result, thrown != null);
            }
        } catch (Exception | LinkageError | VirtualMachineError e) {
            try {
                hookFailed("requests or tasks", e);
            } catch (VirtualMachineError noRoomToSay) {
                Session.dropped++;
            }
        }
    }

    private static void hookFailed(String subject, Throwable cause) {
        if (cause instanceof VirtualMachineError) {
            Session.dropped++;
        } else if (cause != Budget.SPENT) {
            Session.skip(Wire.SKIP_AGENT_FAILED, "some " + subject, "the agent could not read them: " + cause.getClass().getName());
        }
    }
}
