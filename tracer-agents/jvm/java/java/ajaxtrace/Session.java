package java.ajaxtrace;

import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;

/** One spell of tracing. The agent's native thread calls the methods that are not private here. */
final class Session {
    static final ThreadLocal<Track> TRACKS = new ThreadLocal<>();

    private static final Queue<Track> ALL_TRACKS = new ConcurrentLinkedQueue<>();
    private static final AtomicInteger LAST_TRACK = new AtomicInteger();
    private static final long[] NO_WORDS = {};

    static volatile boolean active;
    static volatile Hook[] hooks = {};
    static volatile Throwable hookFailure;

    /** Not atomic, as it is raised where the stack has no room for a call. */
    static long dropped;

    /** A bit for each function that ran outside any flow. Racing writers may lose one. */
    private static long[] outsideFlows = {};

    private static volatile boolean sawVirtualThread;
    private static boolean mute;
    private static boolean watchSyscalls;

    private Session() {}

    /** The calling thread's track, or null if tracing is off. */
    static Track track() {
        Track track = TRACKS.get();
        if (track != null && track.live) {
            return track;
        }
        if (!active) {
            return null;
        }
        // The kernel sees only the carrier, which runs other requests in between.
        boolean virtual = Thread.currentThread().getClass().getName().endsWith(".VirtualThread");
        sawVirtualThread |= virtual && watchSyscalls;
        track = new Track(new Records(nextTrack()), mute, watchSyscalls && !virtual);
        ALL_TRACKS.add(track);
        TRACKS.set(track);
        track.live = active;
        return track;
    }

    private static int nextTrack() {
        return (LAST_TRACK.getAndIncrement() & Integer.MAX_VALUE) % Integer.MAX_VALUE + 1;
    }

    static void noteOutsideFlow(int function) {
        long[] bits = outsideFlows;
        int word = function >>> 6;
        if (word < bits.length && (bits[word] & 1L << function) == 0) {
            bits[word] |= 1L << function;
        }
    }

    /** Returns the container, class, method and descriptor prefix of each hook in turn. */
    static String[] prepare() {
        Exchanges exchanges = new Exchanges();
        List<Hook> all = new ArrayList<>();
        Tomcat.addHooks(all, exchanges);
        Jetty.addHooks(all, exchanges);
        Servlets.addHooks(all, exchanges);
        hooks = all.toArray(new Hook[0]);
        List<String> sites = new ArrayList<>();
        for (Hook hook : all) {
            sites.add(hook.container);
            sites.add(hook.owner);
            sites.add(hook.method);
            sites.add(hook.descriptorPrefix);
        }
        return sites.toArray(new String[0]);
    }

    /** Measures what timing one call costs, in nanoseconds. It also gets the probes compiled. */
    static long calibrate(boolean mayUseCounter) throws InterruptedException {
        Clock.start(mayUseCounter);
        final int calls = 2000;
        Track track = new Track(new Records(Records.CALIBRATION), false, false);
        TRACKS.set(track);
        track.openRoot(0);
        long best = Long.MAX_VALUE;
        for (int round = 0; round < 40; round++) {
            long start = System.nanoTime();
            for (int i = 0; i < calls; i++) {
                Probe.exit(Probe.enter(0));
            }
            best = Math.min(best, System.nanoTime() - start);
            // Leaves the processor to the application, and to the compiler.
            Thread.sleep(3);
        }
        TRACKS.remove();
        return best / calls;
    }

    static void start(boolean muteHotCalls, boolean syscalls) {
        mute = muteHotCalls;
        watchSyscalls = syscalls;
        dropped = 0;
        hookFailure = null;
        sawVirtualThread = false;
        outsideFlows = new long[1 << 14];
        active = true;
    }

    /** Sends every track's records, then a heartbeat. Returns how many calls were dropped. */
    static long flush(boolean evenIfEmpty) {
        Clock.adjust();
        long now = Clock.now();
        for (Iterator<Track> tracks = ALL_TRACKS.iterator(); tracks.hasNext(); ) {
            Track track = tracks.next();
            if (!track.thread.isAlive()) {
                tracks.remove();
            }
            track.records.flush(now, evenIfEmpty);
        }
        Records.send(0, 0, 0, 0, now, null, NO_WORDS, 0, 0);
        return dropped;
    }

    /** Returns a name and a reason for each thing that is going untraced. */
    static String[] limits() {
        Throwable failure = hookFailure;
        if (failure == null && !sawVirtualThread) {
            return null;
        }
        List<String> limits = new ArrayList<>();
        if (failure != null) {
            limits.add("some requests");
            limits.add("they could not be read from the container: " + failure.getClass().getName());
        }
        if (sawVirtualThread) {
            limits.add("syscalls of virtual threads");
            limits.add("the kernel sees only their carriers; their methods are traced");
        }
        return limits.toArray(new String[0]);
    }

    /** Ends tracing and sends what is left. Returns the bits of the functions outside flows. */
    static long[] stop() throws InterruptedException {
        active = false;
        for (Track track : ALL_TRACKS) {
            track.live = false;
        }
        // Lets threads that are inside a probe finish the record that they are writing.
        Thread.sleep(10);
        for (Track track : ALL_TRACKS) {
            track.close();
        }
        flush(true);
        ALL_TRACKS.clear();
        hooks = new Hook[0];
        long[] bits = outsideFlows;
        outsideFlows = NO_WORDS;
        return bits;
    }
}
