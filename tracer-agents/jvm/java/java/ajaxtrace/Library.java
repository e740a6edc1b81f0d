package java.ajaxtrace;

import java.io.IOException;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/** A library, or a part of the JDK, whose hooks go in all together or not at all. */
final class Library {
    /** The hooks for one range of releases. */
    static final class Line {
        final List<Hook> hooks = new ArrayList<>();

        /** Its place among the lines of all libraries. */
        int number;
    }

    private static final class Verdict extends WeakReference<ClassLoader> {
        final int line;

        Verdict(ClassLoader loader, int line) {
            super(loader);
            this.line = line;
        }
    }

    private static final int JDK = Integer.parseInt(
            System.getProperty("java.specification.version").replace("1.8", "8"));

    /** Null for a part of the JDK. */
    private final String name;

    /** A class that every release has. Null if the hooks find their classes by type. */
    final String mark;

    /** What goes untraced without its hooks. */
    private final String lost;

    /** What the user gets in their place, as a clause that can follow a semicolon, or null. */
    private String instead;

    final List<Line> lines = new ArrayList<>();

    /** Few loaders have a library, and several releases of it can share a JVM. */
    private final List<Verdict> verdicts = new CopyOnWriteArrayList<>();

    Library(String name, String mark, String lost) {
        this.name = name;
        this.mark = mark;
        this.lost = lost;
    }

    Library instead(String clause) {
        instead = clause;
        return this;
    }

    boolean isInJdk() {
        return name == null;
    }

    /** Returns the list to put its hooks in. The first line that fits is taken. */
    List<Hook> newLine() {
        lines.add(new Line());
        return lines.get(lines.size() - 1).hooks;
    }

    /** The number of the line that fits a loader's release, -1 for none, or null before its check. */
    Integer verdict(ClassLoader loader) {
        for (Verdict verdict : verdicts) {
            ClassLoader known = verdict.get();
            if (known == loader) {
                return verdict.line;
            } else if (known == null) {
                verdicts.remove(verdict);
            }
        }
        return null;
    }

    /** Returns the verdict that holds, as another thread's may have come first. */
    int settle(ClassLoader loader, int line) {
        verdicts.add(new Verdict(loader, line));
        return verdict(loader);
    }

    /**
     * Returns the line that fits, or null. The reports get a name and a reason if the library is
     * there and none fits.
     *
     * <p>A module system may show a loader only some of a library. It then answers for those.
     */
    Line check(ClassFiles files, String loading, List<String> reports) {
        try {
            if (loading != null && files.get(loading) == null) {
                report(files, "its class loader does not give out class files, so it cannot be checked", reports);
                return null;
            }
            boolean isWhole = mark == null || files.get(mark) != null;
            if (!isWhole && loading == null) {
                return null;
            }
            List<String> fewest = null;
            for (Line line : lines) {
                List<String> missing = missing(line, files, isWhole);
                if (missing.isEmpty()) {
                    return line;
                }
                fewest = fewest == null || missing.size() < fewest.size() ? missing : fewest;
            }
            report(files, "it has no " + fewest.get(0), reports);
        } catch (IOException | RuntimeException | LinkageError e) {
            report(null, "its class files could not be read (" + e.getClass().getName() + ")", reports);
        }
        return null;
    }

    /** The files may be null. */
    void report(ClassFiles files, String cause, List<String> reports) {
        reports.add(lost);
        reports.add("the hooks for " + release(files) + " are off, as " + cause
                + (instead == null ? "" : "; " + instead) + "; a later ajaxtrace may know this release");
    }

    private String release(ClassFiles files) {
        if (isInJdk()) {
            return "JDK " + System.getProperty("java.version");
        }
        String release = null;
        try {
            release = files == null || mark == null ? null : files.release(mark);
        } catch (IOException | RuntimeException e) {
            // The name is still worth telling.
        }
        return release == null ? "this release of " + name : name + " " + release;
    }

    /** Whether the method must be in its class, if that is there. */
    static boolean isRequired(Site site) {
        return site.firstJdk <= JDK && JDK <= site.lastJdk && !site.isByType();
    }

    private static List<String> missing(Line line, ClassFiles files, boolean isWhole) throws IOException {
        List<String> missing = new ArrayList<>();
        for (Hook hook : line.hooks) {
            for (Site need : hook.needs) {
                String lack = isRequired(need) ? lack(need, files, need.isOptional || !isWhole) : null;
                for (Site alternative : need.alternatives) {
                    lack = lack == null || lack(alternative, files, false) == null ? null : lack;
                }
                if (lack != null) {
                    missing.add(lack.replace('/', '.'));
                }
            }
        }
        return missing;
    }

    /** Names what is missing, or returns null. */
    private static String lack(Site need, ClassFiles files, boolean mayBeAbsent) throws IOException {
        if (need.owner.contains("*")) {
            return hasNestedMethod(need, files) ? null : need.owner + "." + need.method;
        }
        ClassFiles.Declared owner = files.get(need.owner);
        if (owner == null) {
            return mayBeAbsent ? null : need.owner;
        }
        for (Getter getter : need.getters) {
            if (!hasMember(need.owner, getter, files)) {
                return need.owner + "." + getter;
            }
        }
        return need.method == null || hasMethod(owner, need) ? null : need.owner + "." + need.method;
    }

    private static boolean hasMethod(ClassFiles.Declared owner, Site site) {
        for (ClassFiles.Member member : owner.members) {
            if (member.isAt(site)) {
                return true;
            }
        }
        return false;
    }

    /** Only a pattern such as {@code Outer$Prefix*} can be looked up. Any other passes. */
    private static boolean hasNestedMethod(Site site, ClassFiles files) throws IOException {
        String prefix = site.owner.substring(0, site.owner.indexOf('*'));
        if (!prefix.contains("$")) {
            return true;
        }
        ClassFiles.Declared outer = files.get(prefix.substring(0, prefix.indexOf('$')));
        if (outer == null) {
            return site.isOptional;
        }
        for (String name : outer.mentioned) {
            ClassFiles.Declared nested = name.startsWith(prefix) ? files.get(name) : null;
            if (nested != null && hasMethod(nested, site)) {
                return true;
            }
        }
        return false;
    }

    private static boolean hasMember(String name, Getter getter, ClassFiles files) throws IOException {
        ClassFiles.Declared type = files.get(name);
        if (type == null) {
            return false;
        }
        for (ClassFiles.Member member : type.members) {
            if (getter.reads(member.name, member.descriptor)) {
                return true;
            }
        }
        for (String supertype : type.supertypes) {
            if (!supertype.equals("java/lang/Object") && hasMember(supertype, getter, files)) {
                return true;
            }
        }
        return false;
    }
}
