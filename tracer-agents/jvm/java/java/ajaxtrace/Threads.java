package java.ajaxtrace;

import java.util.List;

/** Follows work onto new threads, and virtual threads onto their carriers. */
final class Threads {
    private static final String SUBJECT = Tasks.SUBJECT;
    private static final String VIRTUAL = "java/lang/VirtualThread";
    private static final String PER_TASK = "java/util/concurrent/ThreadPerTaskExecutor";
    private static final String QUEUES = "java/util/concurrent/";

    /** Frames that may lie between a hook on {@code start} and the code that asked for it. */
    private static final String[] GO_BETWEENS = {
        "java.ajaxtrace.", "java.lang.", "java.util.stream.", "java.util.Array", "java.util.Spliterator",
        "kotlin.concurrent.",
    };

    private static final byte[] MOUNTED = new Note("mounted", 0).encode();
    private static final byte[] UNMOUNTED = new Note("unmounted", 0).encode();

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

    /** The kernel sees only carriers, so a virtual thread borrows its carrier's position. */
    static void addMountHooks(List<Hook> hooks) {
        final String subject = "the syscalls of virtual threads";
        final Hook.Scope unmounted = new Hook.Scope() {
            @Override
            public void exit(Object result, boolean threw) {
                unmount(Session.existingTrack());
            }
        };
        hooks.add(new Hook(subject, VIRTUAL, "runContinuation", "(") {
            @Override
            Scope enter(Track carrier, Object thread, Object first, Object second) {
                Track track = Session.trackOf(thread);
                if (track != null && carrier.position != null) {
                    track.mount(carrier.position);
                    tell(track, MOUNTED);
                }
                return unmounted;
            }
        });
        hooks.add(new Hook.Passive(subject, VIRTUAL, "afterYield", "(") {
            @Override
            Scope enter(Track carrier, Object thread, Object first, Object second) {
                unmount(carrier);
                tell(Session.trackOf(thread), UNMOUNTED);
                return null;
            }
        });
    }

    /** The carrier may write the record, since the virtual thread cannot run meanwhile. */
    private static void tell(Track track, byte[] note) {
        if (track != null && track.live && track.top != null) {
            track.records.note(note, Clock.now());
        }
    }

    private static void unmount(Track carrier) {
        if (carrier != null && carrier.position != null) {
            carrier.mount(carrier.position);
        }
    }
}
