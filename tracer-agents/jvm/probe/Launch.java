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
        String command = System.getProperty("sun.java.command", "");
        String classPath = System.getProperty("java.class.path", "");
        // With -jar, the class path is the jar, whose name may hold spaces.
        if (classPath.isEmpty() || !(command + " ").startsWith(classPath + " ")) {
            String name = command.split(" ", 2)[0];
            return name.substring(name.indexOf('/') + 1);
        }
        try (JarFile jar = new JarFile(classPath, false)) {
            Manifest manifest = jar.getManifest();
            return manifest == null ? null : manifest.getMainAttributes().getValue("Main-Class");
        } catch (IOException e) {
            return null;
        }
    }
}
