package java.ajaxtrace;

import java.util.concurrent.atomic.AtomicLong;

/** A share of what the agent may hold of the application's heap. */
final class Budget {
    /** Tracks, and the calls that are running on them. Beyond it, those go untraced. */
    static final Budget THREADS = new Budget(3);

    /** Paths that are kept for muting. Beyond it, calls are recorded one by one. */
    static final Budget PATHS = new Budget(2);

    /** Buffers above the smallest size. Beyond it, records are sent more often. */
    static final Budget BUFFERS = new Budget(1);

    /** Is thrown where something goes untraced for want of room, which has then been said. */
    static final RuntimeException SPENT = new RuntimeException("no room", null, false, false) {
        private static final long serialVersionUID = 1;
    };

    private static final long MOST_BYTES = 128 << 20;
    private static final long LEAST_FREE_BYTES = 4 << 20;

    private static volatile long limit;
    private static volatile String reason;

    private final int eighths;
    private final AtomicLong used = new AtomicLong();

    private Budget(int eighths) {
        this.eighths = eighths;
    }

    /** Sets the limit for a session. Returns it, or 0 if the heap is too full to trace. */
    static long reset(int most) {
        Runtime heap = Runtime.getRuntime();
        long free = heap.maxMemory() - heap.totalMemory() + heap.freeMemory();
        limit = Math.min(Math.min(MOST_BYTES, most), Math.min(heap.maxMemory() / 8, free / 2));
        reason = "too many ran at once for the " + (limit >> 20) + " MB that the agent may hold of this JVM's heap;"
                + " trace fewer with --one-in, or raise -Xmx";
        for (Budget budget : new Budget[] {THREADS, PATHS, BUFFERS}) {
            budget.used.set(0);
        }
        return free < LEAST_FREE_BYTES ? 0 : limit;
    }

    /** In bytes. The shares here leave a quarter of it, for the tasks and requests that wait. */
    static long limit() {
        return limit;
    }

    boolean take(long bytes) {
        long share = limit / 8 * eighths;
        for (long before = used.get(); before + bytes <= share; before = used.get()) {
            if (used.compareAndSet(before, before + bytes)) {
                return true;
            }
        }
        return false;
    }

    void require(long bytes) {
        if (!take(bytes)) {
            Session.skip(Wire.SKIP_NO_ROOM, "some Java threads and calls", reason);
            throw SPENT;
        }
    }

    void give(long bytes) {
        used.addAndGet(-bytes);
    }
}
