package java.ajaxtrace;

/**
 * The monotonic clock, for timing calls.
 *
 * <p>Two readings of {@code System.nanoTime} are most of a timed call's cost, and the cycle counter
 * takes half as long. Where that can be used, the time is a line through the latest reading of both,
 * drawn anew at every flush. That can be off by some tens of nanoseconds.
 */
final class Clock {
    /** The slope comes from readings at least this far apart. */
    private static final long BASELINE_NANOS = 10_000_000;

    /** A slope that changes by more than this share means a jump, as after a suspend. */
    private static final double MAX_DRIFT = 0.01;

    /** Leaves room for half an hour since the last reading. */
    private static final int SCALE_BITS = 22;

    private static final boolean HAS_DOWNCALLS = Hook.JDK >= 22;

    private static final class Line {
        final long ticks;
        final long nanos;
        final double nanosPerTick;

        /** The same in fixed point, as converting to a double and back is slow. */
        final long scale;

        Line(long ticks, long nanos, double nanosPerTick) {
            this.ticks = ticks;
            this.nanos = nanos;
            this.nanosPerTick = nanosPerTick;
            this.scale = Math.round(nanosPerTick * (1 << SCALE_BITS));
        }
    }

    /** Null while the counter is not used. */
    private static volatile Line line;

    private Clock() {}

    /** The address of a native function that reads the counter. */
    private static native long counterFunction();

    /** Reads it by JNI. That takes longer than a critical downcall, which older JDKs lack. */
    private static native long counter();

    static long now() {
        Line current = line;
        return current == null
                ? System.nanoTime()
                : current.nanos + ((ticks() - current.ticks) * current.scale >> SCALE_BITS);
    }

    private static long ticks() {
        try {
            return HAS_DOWNCALLS ? AjaxtraceTicks.read() : counter();
        } catch (RuntimeException | Error e) {
            throw e;
        } catch (Throwable impossible) {
            throw new IllegalStateException(impossible);
        }
    }

    static void start(boolean mayUseCounter) throws InterruptedException {
        line = null;
        if (!mayUseCounter) {
            return;
        }
        try {
            AjaxtraceTicks.link(counterFunction());
            Line first = read(0);
            Thread.sleep(BASELINE_NANOS / 1_000_000);
            line = through(first, read(0));
        } catch (LinkageError noDowncall) {
            line = null;
        }
    }

    static void adjust() {
        Line last = line;
        if (last != null && System.nanoTime() - last.nanos >= BASELINE_NANOS) {
            Line reading = read(last.nanosPerTick);
            Line next = through(last, reading);
            line = Math.abs(next.nanosPerTick / last.nanosPerTick - 1) < MAX_DRIFT ? next : reading;
        }
    }

    private static Line through(Line first, Line second) {
        double slope = (double) (second.nanos - first.nanos) / (second.ticks - first.ticks);
        return new Line(second.ticks, second.nanos, slope);
    }

    /** Reads both clocks several times, and takes the pair that was least interrupted. */
    private static Line read(double nanosPerTick) {
        Line best = null;
        long narrowest = Long.MAX_VALUE;
        for (int attempt = 0; attempt < 8; attempt++) {
            long before = ticks();
            long nanos = System.nanoTime();
            long width = ticks() - before;
            if (width < narrowest) {
                narrowest = width;
                best = new Line(before + width / 2, nanos, nanosPerTick);
            }
        }
        return best;
    }
}
