package safety;

import java.io.File;

/** Runs one job on the thread of visitor.c, and the others each on a new thread. */
final class Visited {
    private Visited() {}

    private static native void visit();

    static int all(int threads) throws InterruptedException {
        System.loadLibrary("visitor");
        visit();
        for (int i = 0; i < threads; i++) {
            Thread thread = new Thread(Visited::job);
            thread.start();
            thread.join();
        }
        return threads + 1;
    }

    private static void job() {
        try {
            Thread.sleep(new File("/of-a-job").exists() ? 0 : 30);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }
}
