package safety;

import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.lang.reflect.Constructor;
import java.util.concurrent.Executor;
import java.util.concurrent.locks.LockSupport;

/** Holds up the carrier of a virtual thread that has ended, as a busy machine may. */
public final class Lingering {
    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        while (lines.readLine() != null) {
            job();
            System.out.println("done");
        }
    }

    /** That carrier wakes whoever has joined the thread, and so calls the joiner's scheduler. */
    private static void job() throws Exception {
        Constructor<?> builder = Class.forName("java.lang.ThreadBuilders$VirtualThreadBuilder").getDeclaredConstructor(Executor.class);
        builder.setAccessible(true);
        Thread[] joiner = new Thread[1];
        Thread worker = Thread.ofVirtual().unstarted(() -> work(joiner[0]));
        joiner[0] = ((Thread.Builder) builder.newInstance((Executor) Lingering::schedule)).unstarted(() -> join(worker));
        worker.start();
        joiner[0].start();
        joiner[0].join();
    }

    private static void work(Thread joiner) {
        while (joiner.getState() != Thread.State.WAITING) {
            LockSupport.parkNanos(1_000_000);
        }
    }

    private static void join(Thread worker) {
        try {
            worker.join();
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    private static void schedule(Runnable continuation) {
        for (int i = 0; i < 20; i++) {
            LockSupport.parkNanos(new File("/of-a-scheduler").exists() ? 0 : 10_000_000);
        }
        new Thread(continuation).start();
    }
}
