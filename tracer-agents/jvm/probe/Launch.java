package java.ajaxtrace;

import java.io.IOException;
import java.util.jar.JarFile;
import java.util.jar.Manifest;

/** Facts about how the JVM was started. */
final class Launch {
    private Launch() {}

    static String javaVersion() {
        return System.getProperty("java.version");
    }

    /** Returns null if that cannot be told. */
    static String mainClass() {
        String name = System.getProperty("sun.java.command", "").split(" ", 2)[0];
        return isJar() ? fromManifest("Main-Class") : name.substring(name.indexOf('/') + 1);
    }

    /** The class that Spring Boot's launcher starts, or null. */
    static String startClass() {
        return isJar() ? fromManifest("Start-Class") : null;
    }

    /** With -jar, the class path is the jar, whose name may hold spaces. */
    private static boolean isJar() {
        String classPath = System.getProperty("java.class.path", "");
        return !classPath.isEmpty() && (System.getProperty("sun.java.command", "") + " ").startsWith(classPath + " ");
    }

    private static String fromManifest(String name) {
        try (JarFile jar = new JarFile(System.getProperty("java.class.path"), false)) {
            Manifest manifest = jar.getManifest();
            return manifest == null ? null : manifest.getMainAttributes().getValue(name);
        } catch (IOException e) {
            return null;
        }
    }
}
