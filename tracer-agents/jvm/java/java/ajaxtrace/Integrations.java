package java.ajaxtrace;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/** The hooks of one session, and which of them fit. {@code helper.rs} calls the static methods. */
final class Integrations {
    /** Classes are rewritten before a session is current. */
    private static volatile Integrations latest;

    /** By line. */
    private final List<Library> libraries = new ArrayList<>();

    /** By site. Code from an earlier session may still run, so a site's index must never change. */
    private final List<Hook> bySite = new ArrayList<>();

    private final List<Integer> lineOfSite = new ArrayList<>();
    private final List<String> fields = new ArrayList<>();
    private final Queue<List<String>> reports = new ConcurrentLinkedQueue<>();
    private final Bodies bodies = new Bodies();

    Integrations(RequestPicker picker, Outgoing outgoing, Tasks starting, boolean watchSyscalls) {
        Exchanges exchanges = new Exchanges(picker);
        Tasks tasks = new Tasks();
        List<Library> all = new ArrayList<>();
        all.add(Tomcat.library(exchanges, tasks));
        all.add(Jetty.library(exchanges, tasks));
        all.add(Undertow.library(exchanges));
        all.add(Servlets.library("javax", exchanges));
        all.add(Servlets.library("jakarta", exchanges));
        Pools.addHooks(added(all, null, "java/util/concurrent/Executor", "work that is handed to executors"), tasks);
        Threads.addHooks(added(all, null, "java/lang/Thread", "work that is handed to new threads"), starting);
        String shared = "the requests of work that is shared through ";
        Dispatchers.addGuava(added(all, "Guava", "com/google/common/util/concurrent/AbstractFuture", shared + "Guava"));
        Dispatchers.addOkHttp(added(all, "OkHttp", "okhttp3/OkHttpClient", "the requests of OkHttp's callbacks"), tasks);
        Dispatchers.addReactor(added(all, "Reactor", "reactor/core/publisher/Mono", shared + "Reactor"), tasks);
        all.add(UrlConnections.library(outgoing, bodies));
        all.add(HttpClients.library(outgoing));
        Statements.addHooks(added(all, "a JDBC driver", null, "SQL statements"));
        if (watchSyscalls) {
            Mounts.addHooks(added(all, null, Threads.VIRTUAL, "the syscalls of virtual threads"));
        }
        ClassFiles jdk = new ClassFiles(null);
        for (Library library : all) {
            add(library, jdk);
        }
        latest = this;
    }

    private static List<Hook> added(List<Library> all, String name, String mark, String lost) {
        Library library = new Library(name, mark, lost);
        all.add(library);
        return library.newLine();
    }

    private void add(Library library, ClassFiles jdk) {
        // The JDK is checked now, as reading files in the midst of loading its classes could need them.
        Library.Line fitting = library.isInJdk() ? check(library, jdk, null) : null;
        for (Library.Line line : library.lines) {
            line.number = libraries.size();
            libraries.add(library);
            String state = library.mark == null || line == fitting ? "on" : library.isInJdk() ? "off" : "ask";
            for (Hook hook : line.hooks) {
                for (Site site : hook.sites) {
                    bySite.add(site.isByType() ? new TypedHook(hook, site) : hook);
                    lineOfSite.add(line.number);
                    boolean isCertain = hook.needs.contains(site) && site.alternatives.isEmpty() && Library.isRequired(site);
                    String flags = state + (site.mayBeStatic ? " static" : "") + (isCertain ? " required" : "");
                    Collections.addAll(fields, hook.subject, site.owner, site.method, site.descriptorPrefix);
                    Collections.addAll(fields, Integer.toString(line.number), flags);
                }
            }
        }
    }

    private Library.Line check(Library library, ClassFiles files, String loading) {
        List<String> found = new ArrayList<>();
        Library.Line line = library.check(files, loading, found);
        reports.add(found);
        return line;
    }

    /** Returns the subject, class, method, descriptor prefix, line and flags of each site in turn. */
    String[] sites() {
        return fields.toArray(new String[0]);
    }

    /** Null if the site has no hook in this session. */
    Hook at(int site) {
        return site < bySite.size() ? bySite.get(site) : null;
    }

    /** Whether a line's hooks may go into a class of this loader. Returns 1 or 0. */
    static long fits(int line, ClassLoader loader, String className) {
        Integrations self = latest;
        if (self == null) {
            return 0;
        }
        Library library = self.libraries.get(line);
        ClassLoader owner = loader != null ? loader : ClassLoader.getSystemClassLoader();
        // No lock is held during the check, which waits for the loader's own locks.
        Integer verdict = library.verdict(owner);
        if (verdict == null) {
            Library.Line fitting = self.check(library, new ClassFiles(owner), className);
            verdict = library.settle(owner, fitting == null ? -1 : fitting.number);
        }
        return verdict == line ? 1 : 0;
    }

    /** For a line that passed its check, and of which one hook still could not be put in. */
    static void switchOff(int line, String cause) {
        Integrations self = latest;
        for (int site = 0; site < self.bySite.size(); site++) {
            if (self.lineOfSite.get(site) == line) {
                self.bySite.set(site, null);
            }
        }
        List<String> report = new ArrayList<>();
        self.libraries.get(line).report(null, cause, report);
        self.reports.add(report);
    }

    /** Does what is due, and returns a name and a reason for each library that has been left out since. */
    static String[] tend(boolean isLast) {
        Integrations self = latest;
        List<String> all = new ArrayList<>();
        if (self != null) {
            latest = isLast ? null : self;
            self.bodies.sweep(isLast);
            for (List<String> report; (report = self.reports.poll()) != null; ) {
                all.addAll(report);
            }
        }
        return all.toArray(new String[0]);
    }
}
