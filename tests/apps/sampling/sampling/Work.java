package sampling;

import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.math.BigInteger;

/** A line on stdin is the name of a job and a number. The first argument is the native library. */
public final class Work {
    static volatile long sink;

    static native int leave(int number);

    static native int quick(int number);

    static long heavy(long state, long steps) {
        for (long step = 0; step < steps; step++) {
            state = (state ^ state >>> 7) * 6364136223846793005L;
        }
        return state;
    }

    static long light(long state, long steps) {
        for (long step = 0; step < steps; step++) {
            state = (state ^ state >>> 7) * 6364136223846793005L;
        }
        return state;
    }

    static long both(long state, long steps) {
        return light(heavy(state, 3 * steps), steps);
    }

    static long repeat(long millis, long steps) {
        long state = 1;
        for (long end = System.nanoTime() + millis * 1_000_000; System.nanoTime() < end; ) {
            state = both(state, steps);
        }
        return state;
    }

    /** Each opens a flow. */
    public static final class Jobs {
        public static long split(long millis) {
            return repeat(millis, 100_000);
        }

        public static long inlined(long millis) {
            return repeat(millis, 1000);
        }

        public static long library(long rounds) {
            long bits = 0;
            for (long round = 0; round < rounds; round++) {
                bits += power(round);
            }
            return bits;
        }

        public static long sleep(long millis) throws InterruptedException {
            Thread.sleep(millis);
            return 0;
        }

        public static long spin(long millis) {
            for (long end = System.nanoTime() + millis * 1_000_000; System.nanoTime() < end; ) {
                sink++;
            }
            return 0;
        }

        public static long natives(long rounds) {
            long sum = 0;
            for (int round = 0; round < rounds; round++) {
                sum += leave(round);
            }
            return sum;
        }

        public static long muted(long rounds) {
            long sum = 0;
            for (int round = 0; round < rounds; round++) {
                sum += sometimes(round);
            }
            return sum;
        }

        /** Returns its own time, in nanoseconds. */
        public static long probed(long calls) {
            long start = System.nanoTime();
            for (int call = 0; call < calls; call++) {
                sink = quick(call);
            }
            return System.nanoTime() - start;
        }

        /** So does this. */
        public static long request(long calls) {
            long start = System.nanoTime();
            long state = start | 1;
            for (long call = 0; call < calls; call++) {
                state = light(state, 600);
            }
            sink = state;
            return System.nanoTime() - start;
        }
    }

    static long power(long round) {
        return BigInteger.valueOf(3 + 2 * (round % 2)).pow(200_000).bitLength();
    }

    static long sometimes(int round) {
        return round % 1000 == 550 ? quick(round) : 1;
    }

    /** By reflection, since this is built for JDK 8. */
    static void sleepVirtually(long millis) throws Exception {
        Runnable task = () -> {
            try {
                Jobs.sleep(millis);
                Jobs.spin(millis);
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            }
        };
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        Class.forName("sampling.Work$Jobs");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            long number = Long.parseLong(words[1]);
            Object result = 0;
            if (words[0].equals("virtual")) {
                sleepVirtually(number);
            } else if (words[0].equals("sleepers")) {
                result = Sleepers.longestWait(number);
            } else if (words[0].equals("pid")) {
                result = new File("/proc/self").getCanonicalFile().getName();
            } else {
                result = Jobs.class.getMethod(words[0], long.class).invoke(null, number);
            }
            System.out.println("done " + result);
        }
    }
}
