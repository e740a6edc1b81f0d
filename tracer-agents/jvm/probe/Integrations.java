package java.ajaxtrace;

import java.util.ArrayList;
import java.util.List;

/** The hooks of one session, and what its integrations share. */
final class Integrations {
    final Authors authors = new Authors();
    final Tasks tasks = new Tasks(authors, false);

    /** Threads that have been started, and have not yet needed a track. */
    final Tasks starting = new Tasks(authors, false);

    final Owners owners = new Owners();
    final Subscribers subscribers = new Subscribers(owners);
    final Coroutines coroutines = new Coroutines(owners);
    final Waits waits = new Waits();
    final Exchanges exchanges;
    final Outgoing outgoing;
    final boolean watchesSyscalls;
    boolean recordsValues;

    /** Code from an earlier session may still run, so every session must declare the same sites. */
    private final List<Hook> bySite = new ArrayList<>();

    private final List<Library> declared = new ArrayList<>();
    private final List<Bodies> allBodies = new ArrayList<>();

    Integrations(RequestPicker picker, String origins, boolean watchesSyscalls) {
        exchanges = new Exchanges(picker);
        outgoing = new Outgoing(origins, picker);
        this.watchesSyscalls = watchesSyscalls;
    }

    /** See {@link Library} for the parameters. */
    Library library(String name, String marker, String lost) {
        Library library = new Library(name, marker, lost);
        declared.add(library);
        return library;
    }

    Library partOfJdk(String marker, String lost) {
        Library library = library("JDK " + System.getProperty("java.version"), marker, lost);
        library.isInJdk = true;
        return library;
    }

    /** For a client that hands out its replies' bodies as streams. */
    Bodies bodies(String subject) {
        Bodies bodies = new Bodies(subject);
        allBodies.add(bodies);
        return bodies;
    }

    /** Numbers the sites of the libraries that were declared since the last call, and returns those. */
    Object[] takeLibraries() {
        for (Library library : declared) {
            for (Object each : library.sites()) {
                Site site = (Site) each;
                Hook hook = library.isWanted ? site.hook : null;
                bySite.add(hook != null && site.isByType ? new TypedHook(site) : hook);
            }
        }
        Object[] libraries = declared.toArray();
        declared.clear();
        return libraries;
    }

    /** Null if the site has no hook in this session. */
    Hook at(int site) {
        return site < bySite.size() ? bySite.get(site) : null;
    }

    void disable(int site) {
        bySite.set(site, null);
    }

    void sweep(boolean isLast) {
        for (Bodies bodies : allBodies) {
            bodies.sweep(isLast);
        }
    }
}
