package java.ajaxtrace;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.JarURLConnection;
import java.net.URL;
import java.net.URLConnection;
import java.util.jar.Manifest;

/** Fetches a loader's class files for the check of a library, as reflection would load its classes. */
final class ClassFiles {
    private ClassFiles() {}

    /** Null stands for the JDK's loaders. */
    private static ClassLoader orJdk(ClassLoader loader) {
        ClassLoader top = loader != null ? loader : ClassLoader.getSystemClassLoader();
        while (loader == null && top.getParent() != null) {
            top = top.getParent();
        }
        return top;
    }

    /** Null if there is no such class. */
    static byte[] read(ClassLoader loader, String name) throws IOException {
        try (InputStream file = orJdk(loader).getResourceAsStream(name + ".class")) {
            if (file == null) {
                return null;
            }
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            byte[] buffer = new byte[8192];
            for (int count; (count = file.read(buffer)) >= 0; ) {
                bytes.write(buffer, 0, count);
            }
            return bytes.toByteArray();
        }
    }

    /** The release of the jar that holds a class. Null if it does not say. */
    static String release(ClassLoader loader, String name) throws IOException {
        URL file = orJdk(loader).getResource(name + ".class");
        URLConnection source = file == null ? null : file.openConnection();
        Manifest manifest = source instanceof JarURLConnection ? ((JarURLConnection) source).getManifest() : null;
        return manifest == null ? null : manifest.getMainAttributes().getValue("Implementation-Version");
    }
}
