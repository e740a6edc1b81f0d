package workloads;

import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** Work that nothing traced asks for. It is set up before the attach, and let go after it. */
final class Unasked {
    private static final Semaphore MAY_TICK = new Semaphore(0);
    private static final Semaphore MAY_SORT = new Semaphore(0);
    private static final Semaphore DONE = new Semaphore(0);

    static void tick() {
        LockSupport.parkNanos(50_000_000);
    }

    static int compare(int number) {
        return number % 3 - 1;
    }

    static void prepare(int comparisons) {
        Executors.newScheduledThreadPool(1).scheduleWithFixedDelay(() -> {
            if (MAY_TICK.tryAcquire()) {
                tick();
                DONE.release();
            }
        }, 0, 10, TimeUnit.MILLISECONDS);
        new Thread(() -> {
            MAY_SORT.acquireUninterruptibly();
            for (int number = 0; number < comparisons; number++) {
                compare(number);
            }
            DONE.release();
        }, "sorter /?user=secret").start();
    }

    static void letGo() {
        MAY_TICK.release();
        MAY_SORT.release();
        DONE.acquireUninterruptibly(2);
    }
}
