package java.ajaxtrace;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.JarURLConnection;
import java.net.URL;
import java.net.URLConnection;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.jar.Manifest;

/** Reads what a loader's classes declare from their files, as reflection would load them. */
final class ClassFiles {
    private static final int STATIC = 0x0008;

    /** Bridges, and what is native, abstract or synthetic. */
    private static final int WITHOUT_SOURCE = 0x0040 | 0x0100 | 0x0400 | 0x1000;

    static final class Member {
        final int access;
        final String name;
        final String descriptor;

        Member(int access, String name, String descriptor) {
            this.access = access;
            this.name = name;
            this.descriptor = descriptor;
        }

        /** The same rule as in {@code hooks.rs}. */
        boolean isAt(Site site) {
            return name.equals(site.method)
                    && descriptor.startsWith(site.descriptorPrefix)
                    && ((access & WITHOUT_SOURCE) == 0 || name.contains("lambda$"))
                    && (site.mayBeStatic || (access & STATIC) == 0);
        }
    }

    static final class Declared {
        final List<String> supertypes = new ArrayList<>();

        /** Every class that it names, its nested ones among them. */
        final List<String> mentioned = new ArrayList<>();

        /** Fields and methods. */
        final List<Member> members = new ArrayList<>();
    }

    private final ClassLoader loader;
    private final Map<String, Declared> read = new HashMap<>();

    /** Null stands for the JDK's loaders. */
    ClassFiles(ClassLoader loader) {
        this.loader = loader != null ? loader : topLoader();
    }

    private static ClassLoader topLoader() {
        ClassLoader top = ClassLoader.getSystemClassLoader();
        while (top.getParent() != null) {
            top = top.getParent();
        }
        return top;
    }

    /** Null if there is no such class. */
    Declared get(String name) throws IOException {
        if (!read.containsKey(name)) {
            try (InputStream file = loader.getResourceAsStream(name + ".class")) {
                read.put(name, file == null ? null : parse(new DataInputStream(new BufferedInputStream(file))));
            }
        }
        return read.get(name);
    }

    /** Of the jar that holds a class. Null if it does not say. */
    String release(String name) throws IOException {
        URL file = loader.getResource(name + ".class");
        URLConnection source = file == null ? null : file.openConnection();
        Manifest manifest = source instanceof JarURLConnection ? ((JarURLConnection) source).getManifest() : null;
        return manifest == null ? null : manifest.getMainAttributes().getValue("Implementation-Version");
    }

    /** Section 4.1 of the Java Virtual Machine Specification. */
    private static Declared parse(DataInputStream in) throws IOException {
        skip(in, 8);
        String[] texts = new String[in.readUnsignedShort()];
        int[] classNames = new int[texts.length];
        for (int index = 1; index < texts.length; index++) {
            int tag = in.readUnsignedByte();
            if (tag == 1) {
                texts[index] = in.readUTF();
            } else if (tag == 7) {
                classNames[index] = in.readUnsignedShort();
            } else if (tag == 5 || tag == 6) {
                skip(in, 8);
                index++;
            } else {
                skip(in, tag == 15 ? 3 : tag == 8 || tag == 16 || tag == 19 || tag == 20 ? 2 : 4);
            }
        }
        Declared declared = new Declared();
        for (int name : classNames) {
            if (name != 0) {
                declared.mentioned.add(texts[name]);
            }
        }
        skip(in, 4);
        int superclass = in.readUnsignedShort();
        if (superclass != 0) {
            declared.supertypes.add(texts[classNames[superclass]]);
        }
        for (int left = in.readUnsignedShort(); left > 0; left--) {
            declared.supertypes.add(texts[classNames[in.readUnsignedShort()]]);
        }
        readMembers(in, texts, declared.members);
        readMembers(in, texts, declared.members);
        return declared;
    }

    private static void readMembers(DataInputStream in, String[] texts, List<Member> into) throws IOException {
        for (int left = in.readUnsignedShort(); left > 0; left--) {
            into.add(new Member(in.readUnsignedShort(), texts[in.readUnsignedShort()], texts[in.readUnsignedShort()]));
            for (int attributes = in.readUnsignedShort(); attributes > 0; attributes--) {
                skip(in, 2);
                skip(in, in.readInt());
            }
        }
    }

    private static void skip(DataInputStream in, int bytes) throws IOException {
        if (in.skipBytes(bytes) != bytes) {
            throw new IOException("a class file is cut short");
        }
    }
}
