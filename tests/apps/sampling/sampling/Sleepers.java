package sampling;

import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/** Threads that sleep again and again, and ask the kernel how long they waited for a CPU. */
final class Sleepers {
    private static final int THREADS = 200;
    private static final int ROUNDS = 30;

    private Sleepers() {}

    /** Within any one sleep, in nanoseconds. */
    static long longestWait(long millis) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(THREADS);
        List<Future<Long>> waits = new ArrayList<>();
        for (int i = 0; i < THREADS; i++) {
            waits.add(pool.submit((Callable<Long>) () -> longestOfThisThread(millis)));
            Thread.sleep(1);
        }
        pool.shutdown();
        long longest = 0;
        for (Future<Long> wait : waits) {
            longest = Math.max(longest, wait.get());
        }
        return longest;
    }

    private static long longestOfThisThread(long millis) throws Exception {
        long longest = 0;
        for (int round = 0; round < ROUNDS; round++) {
            long before = waited();
            Work.Jobs.sleep(millis);
            longest = Math.max(longest, waited() - before);
        }
        return longest;
    }

    private static long waited() throws Exception {
        return Long.parseLong(Files.readAllLines(Paths.get("/proc/thread-self/schedstat")).get(0).split(" ")[1]);
    }
}
