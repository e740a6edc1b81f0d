package java.ajaxtrace;

import java.util.List;

/** Follows work onto new threads. */
final class Threads {
    private static final String SUBJECT = Tasks.SUBJECT;
    static final String VIRTUAL = "java/lang/VirtualThread";
    private static final String PER_TASK = "java/util/concurrent/ThreadPerTaskExecutor";
    private static final String QUEUES = "java/util/concurrent/";

    /** Frames that may lie between a hook on {@code start} and the code that asked for it. */
    private static final String[] GO_BETWEENS = {
        "java.ajaxtrace.", "java.lang.", "java.util.stream.", "java.util.Array", "java.util.Spliterator",
        "kotlin.concurrent.",
    };

    private Threads() {}

    static boolean isVirtual(Thread thread) {
        return thread.getClass().getName().equals("java.lang.VirtualThread");
    }

    static boolean isCarrier() {
        return Thread.currentThread().getClass().getName().equals("jdk.internal.misc.CarrierThread");
    }

    /** A thread that takes work from a queue no longer works for whoever started it. */
    static void disinherit(Track track) {
        Path root = track == null ? null : track.top;
        if (root == null || track.inherited == null) {
            return;
        }
        while (root.parent != null) {
            root = root.parent;
        }
        if (root == track.inherited) {
            track.endAbove(-1, Records.LEFT_OPEN);
            track.inherited = null;
        }
    }

    /** A library's own thread, such as a timer's, outlives the request that first needed it. */
    private static boolean isStartedForOneTask() {
        frames:
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            String owner = frame.getClassName();
            for (String prefix : GO_BETWEENS) {
                if (owner.startsWith(prefix)) {
                    continue frames;
                }
            }
            return owner.startsWith("org.springframework.core.task.") || isTraced(owner);
        }
        return false;
    }

    private static native boolean isTraced(String className);

    /** A new thread finds its cause in {@code starting} when it first needs a track. */
    static void addHooks(List<Hook> hooks, final Tasks starting) {
        hooks.add(new Hook.Passive(SUBJECT, "java/lang/Thread", "start", "()") {
            @Override
            Scope enter(Track track, Object thread, Object first, Object second) {
                if (track != null && track.top != null && isStartedForOneTask()) {
                    starting.assign(track, thread);
                }
                return null;
            }
        }.also(VIRTUAL, "start", "()"));
        hooks.add(new Hook.Passive(SUBJECT, PER_TASK, "start", "(Ljava/lang/Thread;") {
            @Override
            Scope enter(Track track, Object self, Object thread, Object second) {
                starting.assign(track, thread);
                return null;
            }
        }.also("jdk/internal/misc/ThreadFlock", "start", "(Ljava/lang/Thread;"));
        hooks.add(new Hook.Passive(SUBJECT, PER_TASK, "start", "(Ljava/lang/Runnable;") {
            @Override
            Scope enter(Track track, Object self, Object task, Object second) {
                return task != null && Tasks.isServers(task) ? Tasks.takeUp(track, 0) : null;
            }
        });

        Hook taking = new Hook.Passive(SUBJECT, QUEUES + "LinkedBlockingDeque", "takeFirst", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                disinherit(track);
                return null;
            }
        }.also(QUEUES + "LinkedBlockingDeque", "pollFirst", "(");
        for (String queue : new String[] {"*BlockingQueue", "SynchronousQueue", "DelayQueue", "LinkedTransferQueue"}) {
            taking.also(QUEUES + queue, "take", "(").also(QUEUES + queue, "poll", "(");
        }
        hooks.add(taking);
    }
}
