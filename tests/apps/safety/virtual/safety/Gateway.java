package safety;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;

/** Many virtual threads, as in a server with long polls. A line says how many, and how busy. */
public final class Gateway {
    private static long sink;

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null; ) {
            String[] words = line.split(" ");
            System.out.println("done " + job(Integer.parseInt(words[0]), Integer.parseInt(words[1])));
        }
    }

    /** Returns the kilobytes of heap that are in use while all are parked. */
    private static long job(int count, int yields) throws InterruptedException {
        CountDownLatch parked = new CountDownLatch(count);
        CountDownLatch wake = new CountDownLatch(1);
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            threads.add(Thread.startVirtualThread(() -> poll(yields, parked, wake)));
        }
        parked.await();
        System.gc();
        long used = Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
        wake.countDown();
        for (Thread thread : threads) {
            thread.join();
        }
        return used >> 10;
    }

    private static void poll(int yields, CountDownLatch parked, CountDownLatch wake) {
        for (int i = 0; i < 10 + yields; i++) {
            sink = step(sink);
            if (i < yields) {
                Thread.yield();
            }
        }
        parked.countDown();
        try {
            wake.await();
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    private static long step(long x) {
        return x * 31 + 7;
    }
}
