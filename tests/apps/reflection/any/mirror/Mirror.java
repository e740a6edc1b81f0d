package mirror;

import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Queue;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import java.util.stream.Stream;

/**
 * Compares what reflection shows of some classes with what it showed at the start.
 *
 * <p>Reflection has caches. So there are several copies of the classes, each in its own loader, and
 * each comparison also takes one that has not been looked at, or even linked.
 */
public final class Mirror {
    private static final String[] HOOKED = {
        "java.lang.Thread",
        "java.util.concurrent.ArrayBlockingQueue",
        "java.util.concurrent.CompletableFuture$AsyncSupply",
        "java.util.concurrent.ForkJoinTask",
        "java.util.concurrent.ThreadPoolExecutor",
        "sun.net.www.protocol.http.HttpURLConnection",
    };

    private static final List<URL> PLACES = new ArrayList<>();
    private static final List<String> NAMES = new ArrayList<>();

    /** Takes the number of copies, and then folders and jars. */
    public static void main(String[] arguments) throws Exception {
        for (int at = 1; at < arguments.length; at++) {
            list(new File(arguments[at]));
        }
        Collections.addAll(NAMES, HOOKED);
        List<List<Class<?>>> seen = new ArrayList<>(Collections.singleton(load()));
        List<String> expected = Dump.of(seen.get(0));
        Queue<List<Class<?>>> unseen = new ArrayDeque<>();
        while (unseen.size() < Integer.parseInt(arguments[0])) {
            unseen.add(load());
        }
        System.out.println("ready " + expected.stream().filter(line -> line.contains("isNamePresent=[true]")).count());
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null; ) {
            if (line.equals("load")) {
                unseen.add(load());
                System.out.println("done " + run(seen.get(0)));
            } else {
                seen.add(unseen.remove());
                System.out.println("done " + compare(expected, seen));
            }
        }
    }

    private static Object run(List<Class<?>> classes) throws Exception {
        Class<?> plain = Class.forName("subjects.Plain", true, classes.get(0).getClassLoader());
        return plain.getMethod("find", String.class, long.class).invoke(null, "a", 2);
    }

    private static String compare(List<String> expected, List<List<Class<?>>> copies) throws Exception {
        for (List<Class<?>> copy : copies) {
            List<String> found = Dump.of(copy);
            for (int at = 0; at < Math.min(expected.size(), found.size()); at++) {
                if (!found.get(at).equals(expected.get(at))) {
                    return expected.get(at) + " became " + found.get(at);
                }
            }
            if (found.size() != expected.size()) {
                return expected.size() + " facts became " + found.size();
            }
        }
        return "same";
    }

    private static void list(File place) throws Exception {
        PLACES.add(place.toURI().toURL());
        List<String> files = new ArrayList<>();
        if (place.isDirectory()) {
            try (Stream<Path> paths = Files.walk(place.toPath())) {
                paths.forEach(path -> files.add(place.toPath().relativize(path).toString()));
            }
        } else {
            try (JarFile jar = new JarFile(place)) {
                jar.stream().map(JarEntry::getName).forEach(files::add);
            }
        }
        for (String file : files) {
            if (file.endsWith(".class") && !file.contains("-") && !file.startsWith("mirror/")) {
                NAMES.add(file.substring(0, file.length() - ".class".length()).replace('/', '.'));
            }
        }
    }

    private static List<Class<?>> load() throws ClassNotFoundException {
        ClassLoader loader = new URLClassLoader(PLACES.toArray(new URL[0]), Mirror.class.getClassLoader().getParent());
        List<Class<?>> classes = new ArrayList<>();
        for (String name : NAMES) {
            try {
                classes.add(Class.forName(name, false, loader));
            } catch (NoClassDefFoundError ofOptionalLibrary) {
                continue;
            }
        }
        return classes;
    }
}
