package workloads;

import java.io.File;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;

/** The tests open flows at these methods. */
public final class Jobs {
    public static long counts(int rounds) {
        long sum = 0;
        for (int round = 0; round < rounds; round++) {
            for (int i = 0; i < 1000; i++) {
                sum = Calls.add(sum, i);
            }
            sum += Calls.fib(10);
        }
        return sum;
    }

    public static int nap(int millis) throws InterruptedException {
        return Calls.outer(millis);
    }

    public static String shapes(int unused) {
        return Shapes.all();
    }

    public static int throwing(int rounds) {
        int caught = 0;
        for (int round = 0; round < rounds; round++) {
            caught += Calls.guard();
        }
        return caught;
    }

    public static int keep(int amount) {
        return Heap.keep(amount);
    }

    public static int collect(int kept) {
        return Heap.collect(kept);
    }

    public static int unasked(int comparisons) {
        if (comparisons > 0) {
            Unasked.prepare(comparisons);
        } else {
            Unasked.letGo();
        }
        return 0;
    }

    public static int late(int amount) {
        return Late.twice(amount);
    }

    public static int huge(int amount) {
        return Huge.count(amount);
    }

    public static int deep(int depth) throws InterruptedException {
        Thread thread = new Thread(null, () -> descend(depth), "deep", 1 << 28);
        thread.start();
        thread.join();
        return depth;
    }

    public static int descend(int depth) {
        return Calls.down(depth);
    }

    public static int overflow(int unused) {
        try {
            return Calls.down(Integer.MAX_VALUE);
        } catch (StackOverflowError expected) {
            return Calls.fib(3);
        }
    }

    /** Calls that are muted by the time that one makes a syscall, and another something new. */
    public static int rare(int calls) {
        int sum = 0;
        for (int i = 0; i < calls; i++) {
            sum += Calls.mostlyTiny(i == calls - 250, i == calls - 150);
        }
        return sum;
    }

    public static int strayLast(int calls) {
        return Calls.seldom(0, calls, false) + Calls.seldom(5, 1, true);
    }

    public static long thenHang(int rounds) throws InterruptedException {
        counts(rounds);
        System.out.println("done hanging");
        Thread.sleep(Long.MAX_VALUE);
        return 0;
    }

    /** Returns picoseconds a call. */
    public static long time(int calls) {
        long start = System.nanoTime();
        long sum = 0;
        for (int i = 0; i < calls; i++) {
            sum = Calls.add(sum, i);
        }
        return (System.nanoTime() - start) * 1000 / calls + (sum == -1 ? 1 : 0);
    }

    /** Links, and so verifies, every class of the jars that the "jars" property lists. */
    public static String verify(int unused) throws IOException {
        List<URL> urls = new ArrayList<>();
        List<String> names = new ArrayList<>();
        for (String path : System.getProperty("jars").split(":")) {
            urls.add(new File(path).toURI().toURL());
            try (JarFile jar = new JarFile(path)) {
                for (JarEntry entry : Collections.list(jar.entries())) {
                    if (entry.getName().endsWith(".class") && !entry.getName().contains("-")) {
                        names.add(entry.getName().replaceAll("\\.class$", "").replace('/', '.'));
                    }
                }
            }
        }
        int linked = 0;
        // It stays open, as a server's does, so that the hooks can be checked against its files.
        URLClassLoader loader = new URLClassLoader(urls.toArray(new URL[0]));
        for (String name : names) {
            try {
                Class.forName(name, false, loader).getDeclaredMethods();
                linked++;
            } catch (VerifyError | ClassFormatError e) {
                return name + ": " + e.toString().replace('\n', ' ');
            } catch (LinkageError | ClassNotFoundException missingDependency) {
                continue;
            }
        }
        return Integer.toString(linked);
    }
}
