package moments;

import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/** Works a little until its stdin ends, and then ends in the way that its argument names. */
public final class Life {
    public static void main(String[] arguments) throws Exception {
        Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("exit")));
        // HotSpot forgets the file's name, though not the line, of a frame that outlasts a retransformation.
        Thread.setDefaultUncaughtExceptionHandler((thread, thrown) -> {
            for (StackTraceElement frame : thrown.getStackTrace()) {
                System.err.println(frame.getClassName() + "." + frame.getMethodName() + ":" + frame.getLineNumber());
            }
        });
        ScheduledExecutorService timer = Executors.newSingleThreadScheduledExecutor();
        timer.scheduleWithFixedDelay(Life::tick, 0, 5, TimeUnit.MILLISECONDS);
        System.out.println("began");
        while (System.in.read() >= 0) {}
        timer.shutdown();
        System.out.println("ended " + Late.square(12));
        if (arguments[0].equals("exit")) System.exit(7);
        if (arguments[0].equals("throw")) throw new IllegalStateException("thrown");
    }

    static void tick() {
        if (Integer.parseInt("12") != 12) System.out.println("wrong");
    }

    static final class Late {
        static int square(int number) {
            return number * number;
        }
    }
}
