package java.ajaxtrace;

/** How many paths one thread has been granted, so that it seldom needs to ask a {@link Budget}. */
final class Allowance {
    /** With its table of children. */
    private static final long PATH_BYTES = 160;

    /** These come with the track: a root and a call. */
    private static final int FREE_DEPTH = 1;

    /** A thread between flows keeps this many. */
    private static final int IDLE_PATHS = 64;

    private int depth;
    private int kept;

    /** Throws {@link Budget#SPENT} if a call that deep may not run traced. */
    void reach(int callDepth) {
        if (callDepth > FREE_DEPTH + depth) {
            int more = callDepth - FREE_DEPTH - depth + depth / 4;
            Budget.THREADS.require(more * PATH_BYTES);
            depth += more;
        }
    }

    boolean mayKeep(int paths) {
        int more = 2 + kept / 2;
        if (paths > kept && Budget.PATHS.take(more * PATH_BYTES)) {
            kept += more;
        }
        return paths <= kept;
    }

    /** When the thread has left its flow. */
    void trim() {
        if (depth > IDLE_PATHS || kept > IDLE_PATHS) {
            release();
        }
    }

    void release() {
        Budget.THREADS.give(depth * PATH_BYTES);
        depth = 0;
        Budget.PATHS.give(kept * PATH_BYTES);
        kept = 0;
    }
}
