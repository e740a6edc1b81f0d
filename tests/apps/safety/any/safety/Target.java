package safety;

import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;

/** Runs the method that each line names, with a number, and prints the result. */
public final class Target {
    private static final List<byte[]> BALLAST = new ArrayList<>();

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null; ) {
            String[] words = (line + " 0").split(" ");
            int amount = Integer.parseInt(words[1]);
            System.out.println("done " + Target.class.getMethod(words[0], int.class).invoke(null, amount));
        }
    }

    public static int tick(int amount) {
        return amount + 1;
    }

    /** Loads every class of the jars on the class path, and with 1 links them. */
    public static int load(int links) throws Exception {
        int loaded = 0;
        for (String path : System.getProperty("java.class.path").split(":")) {
            if (new File(path).isFile()) {
                try (JarFile jar = new JarFile(path)) {
                    for (JarEntry entry : Collections.list(jar.entries())) {
                        loaded += entry.getName().endsWith(".class") && loads(entry.getName(), links == 1) ? 1 : 0;
                    }
                }
            }
        }
        return loaded;
    }

    private static boolean loads(String file, boolean links) {
        String name = file.substring(0, file.length() - ".class".length()).replace('/', '.');
        try {
            Class<?> type = Class.forName(name, false, Target.class.getClassLoader());
            return !links || type.getDeclaredConstructors() != null;
        } catch (ClassNotFoundException | LinkageError e) {
            return false;
        }
    }

    /** In kilobytes. */
    public static long metaspace(int unused) {
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getName().equals("Metaspace")) {
                return pool.getUsage().getCommitted() >> 10;
            }
        }
        throw new IllegalStateException();
    }

    /** Leaves about so many kilobytes of the heap free. */
    public static int fillHeap(int kilobytes) {
        Runtime heap = Runtime.getRuntime();
        while (heap.maxMemory() - heap.totalMemory() + heap.freeMemory() > kilobytes << 10) {
            BALLAST.add(new byte[1 << 14]);
        }
        return BALLAST.size();
    }

    public static int threads(int unused) {
        return Thread.activeCount();
    }

    /** How deep a recursion gets before the stack overflows. */
    public static int deepest(int isMutual) {
        return Depths.deepest(isMutual == 1);
    }

    public static int walk(int depth) {
        return Depths.walk(depth);
    }

    public static int visited(int threads) throws InterruptedException {
        return Visited.all(threads);
    }

    public static int construct(int unused) throws Exception {
        return Constructors.all();
    }
}
