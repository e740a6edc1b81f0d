package java.ajaxtrace;

import java.ajaxtrace.Authors.Author;
import java.util.ArrayDeque;
import java.util.LinkedList;
import java.util.List;
import java.util.PriorityQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;

/** Ends a task's tie to its request when it takes work from a queue or a socket, as that may be anybody's. */
final class Queues {
    private static final String SUBJECT = Tasks.SUBJECT;
    private static final String CONCURRENT = "java/util/concurrent/";

    private static final String[] BLOCKING = {
        "ArrayBlockingQueue", "DelayQueue", "LinkedBlockingQueue", "LinkedTransferQueue", "PriorityBlockingQueue",
        "SynchronousQueue",
    };

    /** What these put in queues is no work: pooled connections, and a cache's bookkeeping. */
    private static final String[] RESOURCES = {
        "com.zaxxer.hikari.", "org.apache.tomcat.jdbc.", "org.springframework.util.",
    };

    private Queues() {}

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

    /** The task's running calls end as open, since what they do next is not known to be the request's. */
    private static void disown(Track track) {
        Path root = rootOf(track);
        if (root != null && root.function == Path.TASK && root.token != Tasks.UNKNOWN && track.statement == null) {
            track.endAbove(root.depth, Wire.TAG_LEFT_OPEN);
            track.takeUp(Tasks.UNKNOWN);
        }
    }

    private static boolean isResource(Object element) {
        boolean isResult = element.getClass() == FutureTask.class && ((FutureTask<?>) element).isDone();
        return isResult || Authors.startsWithAny(element.getClass().getName(), RESOURCES);
    }

    /** Libraries pool their buffers in the queues that never block, so there only some elements count. */
    private static Hook hook(final Tasks tasks, String queue, String method, final boolean blocks) {
        final Hook.Scope took = new Hook.Scope() {
            @Override
            public void exit(Object element, boolean threw) {
                if (element == null || isResource(element)) {
                    return;
                }
                if (element instanceof Runnable) {
                    tasks.doubt(element);
                }
                boolean isTask = element instanceof Runnable || element instanceof Callable;
                if (blocks || isTask || tasks.authors.ofClass(element) == Author.APPLICATION) {
                    disown(Session.existingTrack());
                }
            }
        };
        return new Hook.Passive(SUBJECT, CONCURRENT + queue, method, "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                return Tasks.isInFlow(track) && track.top.token != Tasks.UNKNOWN ? took : null;
            }
        };
    }

    static void addHooks(List<Hook> hooks, Tasks tasks) {
        Hook taking = hook(tasks, "LinkedBlockingDeque", "takeFirst", true);
        for (String method : new String[] {"takeLast", "pollFirst", "pollLast"}) {
            taking.also(CONCURRENT + "LinkedBlockingDeque", method, "(");
        }
        Hook serving = new Hook.Passive(SUBJECT, CONCURRENT + "LinkedBlockingDeque", "drainTo", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                disown(track);
                return null;
            }
        };
        for (String queue : BLOCKING) {
            taking.also(CONCURRENT + queue, "take", "(").also(CONCURRENT + queue, "poll", "(");
            serving.also(CONCURRENT + queue, "drainTo", "(");
        }
        hooks.add(taking);
        hooks.add(serving.also("sun/nio/ch/SelectorImpl", "lockAndDoSelect", "(")
                .also("sun/nio/ch/ServerSocketChannelImpl", "accept", "(")
                .also("java/net/ServerSocket", "accept", "("));
        hooks.add(hook(tasks, "ConcurrentLinkedQueue", "poll", false)
                .also(CONCURRENT + "ConcurrentLinkedDeque", "pollFirst", "("));
    }
}
