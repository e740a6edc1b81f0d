package java.ajaxtrace;

import java.ajaxtrace.Authors.Author;
import java.util.ArrayDeque;
import java.util.LinkedList;
import java.util.PriorityQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.FutureTask;

/** Tasks that have been handed off and not yet taken up, each with the call that it belongs to. */
final class Tasks {
    static final String SUBJECT = "handed-off work";

    private static final class Waiting {
        final Cause cause;
        final int times;

        Waiting(Cause cause, int times) {
            this.cause = cause;
            this.times = times;
        }
    }

    /** Nothing tells whose a run of the task is, now or later. */
    private static final Waiting SHARED = new Waiting(Cause.UNKNOWN, 0);

    final Authors authors;

    private final Identities<Waiting> waiting;

    /** With {@code mayNeverRun}, those of requests that have ended make way for others unsaid. */
    Tasks(Authors authors, final boolean mayNeverRun) {
        this.authors = authors;
        waiting = new Identities<Waiting>("some " + SUBJECT, Budget.limit() / 12) {
            @Override
            boolean isStale(Waiting task, boolean isFull) {
                return isFull && mayNeverRun && task != SHARED && (task.cause.life.isForgotten() || task.cause.life.isOld());
            }
        };
    }

    static boolean isInFlow(Track track) {
        return track != null && track.top != null;
    }

    /** The cause of a task by this author that the thread hands off now, which is nobody if it is not followed. */
    static Cause causeFor(Track track, Author author) {
        if (!isInFlow(track) || author == Author.MACHINERY || author == Author.WRAPPER) {
            return Cause.NOBODY;
        }
        return author == Author.APPLICATION ? track.cause() : Cause.UNKNOWN;
    }

    Cause causeOf(Track track, Object work) throws IllegalAccessException {
        return isInFlow(track) ? causeFor(track, authors.of(work)) : Cause.NOBODY;
    }

    /** For a task that runs once. A later call replaces the earlier. */
    void assign(Object task, Cause cause) {
        if (cause != Cause.NOBODY) {
            waiting.put(task, new Waiting(cause, 1));
        }
    }

    /** For a constructor's hook: gives the new object a cause. May return null. */
    Hook.Scope assigning(final Cause cause) {
        return cause == Cause.NOBODY ? null : new Hook.Scope() {
            @Override
            public void exit(Object made, boolean threw) {
                if (made != null) {
                    assign(made, cause);
                }
            }
        };
    }

    /** For a task that is given to an executor. A future got its cause when it was made. */
    void submit(Track track, Object task) throws IllegalAccessException {
        if (task == null || task instanceof FutureTask) {
            return;
        }
        Author author = isInFlow(track) ? authors.of(task) : authors.ofClass(task);
        if (author == Author.APPLICATION || author == Author.WRAPPER) {
            count(task, causeFor(track, author));
        } else if (author == Author.LIBRARY && isInFlow(track)) {
            // An integration may know who made it.
            while (waiting.get(task) == null && !waiting.replace(task, null, SHARED)) {
                continue;
            }
        }
    }

    /** Whoever submits this task from now on may be doing so for another. */
    void doubt(Object task) {
        if (!(task instanceof FutureTask) && authors.ofClass(task) != Author.LIBRARY) {
            waiting.put(task, SHARED);
        }
    }

    /** Others may have queued the task too, even from outside any flow. */
    void count(Object task, Cause cause) {
        Waiting old;
        do {
            old = waiting.get(task);
        } while (old != SHARED && !waiting.replace(task, old, joined(task, old, cause)));
    }

    private static Waiting joined(Object task, Waiting old, Cause cause) {
        if (old == null || old.cause.token == cause.token) {
            return new Waiting(cause, old == null ? 1 : old.times + 1);
        } else if (task instanceof Runnable) {
            Session.skip(
                    Wire.SKIP_AMBIGUOUS,
                    "the callers of a Runnable that several calls had queued at once",
                    "nothing tells its runs apart; submit() makes a task for each, and execute() does not");
        }
        return SHARED;
    }

    /** Returns the cause of a task that is about to run. */
    Cause take(Object task) {
        while (true) {
            Waiting old = waiting.get(task);
            if (old == null || old == SHARED) {
                return old == null ? Cause.NOBODY : Cause.UNKNOWN;
            }
            Waiting rest = old.times == 1 ? null : new Waiting(old.cause, old.times - 1);
            if (waiting.replace(task, old, rest)) {
                return old.cause;
            }
        }
    }

    Cause peek(Object task) {
        Waiting found = waiting.get(task);
        return found == null ? Cause.NOBODY : found.cause;
    }

    boolean isWaiting(Object task) {
        return waiting.get(task) != null;
    }

    /** Makes the thread work for a cause. The track, and the result, may be null. */
    static Path takeUp(Track track, Cause cause) {
        Track own = track == null && cause.token != 0 ? Session.track() : track;
        return own == null ? null : own.takeUp(cause);
    }

    /** A hook on a method of a request's own, which queues its first argument for that request. */
    Hook submitting(String owner, String method) {
        return new Hook.Passive(SUBJECT, owner, method, "(Ljava/lang/Runnable;") {
            @Override
            Scope enter(Track track, Object self, Object task, Object second) {
                if (task != null) {
                    count(task, causeFor(track, Author.APPLICATION));
                }
                return null;
            }
        };
    }

    /** A hook on a method that runs its first argument, which is taken up if it was handed off. */
    Hook running(String owner, String method, String descriptorPrefix) {
        return new Hook.Passive(SUBJECT, owner, method, descriptorPrefix) {
            @Override
            Scope enter(Track track, Object self, Object task, Object second) {
                return takeUpIfWaiting(track, task);
            }
        };
    }

    /** A hook on the constructors of a class whose every object is one job, of the call that makes it. */
    Hook making(String owner) {
        return new Hook.Passive(SUBJECT, owner, "<init>", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                return assigning(causeFor(track, Author.APPLICATION));
            }
        };
    }

    /** A hook on a method within which work is nobody's, unless another hook knows better. */
    static Hook servingAll(String owner, String method) {
        return new Hook.Passive(SUBJECT, owner, method, "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                return isInFlow(track) ? track.takeUp(Cause.UNKNOWN) : null;
            }
        };
    }

    /** Traced code is about to take from a queue, which is null if it is known to be shared. */
    static void taking(Object queue) {
        boolean isPlain = queue instanceof ArrayDeque || queue instanceof LinkedList || queue instanceof PriorityQueue;
        if (!isPlain && !(queue instanceof BlockingQueue)) {
            disown(Session.existingTrack());
        }
    }

    /** Null outside a flow. */
    static Path rootOf(Track track) {
        Path root = track == null ? null : track.top;
        while (root != null && root.parent != null) {
            root = root.parent;
        }
        return root;
    }

    /** Ends a task's running calls as open, since what they do next is not known to be its request's. */
    static void disown(Track track) {
        Path root = rootOf(track);
        if (root != null && root.function == Path.TASK && root.cause != Cause.UNKNOWN && track.statement == null) {
            track.endAbove(root.depth, Wire.TAG_LEFT_OPEN);
            track.takeUp(Cause.UNKNOWN);
        }
    }

    /** Takes up a task if it was handed off, and otherwise changes nothing. May return null. */
    Path takeUpIfWaiting(Track track, Object task) {
        Cause cause = take(task);
        return cause == Cause.NOBODY ? null : takeUp(track, cause);
    }
}
