package java.ajaxtrace;

import java.util.concurrent.FutureTask;

/** Tasks that have been handed off and not yet taken up, each with the call that handed it off. */
final class Tasks {
    static final String SUBJECT = "handed-off work";

    /** Their tasks serve many requests in turn, whoever sets them off. */
    private static final String[] SERVERS = {
        "org.eclipse.jetty.", "org.apache.tomcat.", "org.apache.coyote.", "org.apache.catalina.",
        "jdk.internal.net.http.", "sun.nio.ch.",
    };

    private static final class Waiting {
        final long cause;
        final int times;

        Waiting(long cause, int times) {
            this.cause = cause;
            this.times = times;
        }
    }

    /** Nothing tells one run of the task from another. */
    private static final Waiting SHARED = new Waiting(0, 0);

    private final Identities<Waiting> waiting = new Identities<>("some " + SUBJECT);

    static boolean isServers(Object task) {
        String name = task.getClass().getName();
        for (String server : SERVERS) {
            if (name.startsWith(server)) {
                return true;
            }
        }
        return false;
    }

    /** For a task that runs once. A later call replaces the earlier. */
    void assign(Track track, Object task) {
        if (track != null && track.top != null) {
            waiting.put(task, new Waiting(track.handOff(), 1));
        }
    }

    /** For a task that others may have queued too, even from outside any flow. */
    void submit(Track track, Object task) {
        if (task instanceof FutureTask) {
            assign(track, task);
        } else if (task != null && !isServers(task)) {
            long cause = track == null ? 0 : track.handOff();
            Waiting old;
            do {
                old = waiting.get(task);
            } while (old != SHARED && !waiting.replace(task, old, joined(old, cause)));
        }
    }

    private static Waiting joined(Waiting old, long cause) {
        if (old == null || old.cause == cause) {
            return new Waiting(cause, old == null ? 1 : old.times + 1);
        }
        Session.skip(
                "the runs of a Runnable that several calls had queued at once",
                "nothing tells them apart; submit() makes a task for each, and execute() does not");
        return SHARED;
    }

    /** Returns the cause of a task that is about to run, or 0. */
    long take(Object task) {
        while (true) {
            Waiting old = waiting.get(task);
            if (old == null || old == SHARED) {
                return 0;
            }
            Waiting rest = old.times == 1 ? null : new Waiting(old.cause, old.times - 1);
            if (waiting.replace(task, old, rest)) {
                return old.cause;
            }
        }
    }

    long peek(Object task) {
        Waiting found = waiting.get(task);
        return found == null ? 0 : found.cause;
    }

    /** Makes the thread work for a cause, or with 0 for nobody. The track, and the result, may be null. */
    static Path takeUp(Track track, long cause) {
        Track own = track == null && cause != 0 ? Session.track() : track;
        return own == null ? null : own.takeUp(cause);
    }

    /** A hook on a method that queues its first argument. */
    Hook submitting(String owner, String method) {
        return new Hook.Passive(SUBJECT, owner, method, "(Ljava/lang/Runnable;") {
            @Override
            Scope enter(Track track, Object self, Object task, Object second) {
                submit(track, task);
                return null;
            }
        };
    }

    /** Takes up a task if it was handed off, and otherwise changes nothing. May return null. */
    Path takeUpIfWaiting(Track track, Object task) {
        long cause = take(task);
        return cause == 0 ? null : takeUp(track, cause);
    }
}
