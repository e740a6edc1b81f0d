package java.ajaxtrace;

import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;

/** One spell of tracing. The agent's native thread calls it from {@code prepare} to {@code stop}. */
final class Session {
    /** A thread's first look also tells whether it was started by a traced call. */
    static final ThreadLocal<Track> TRACKS = new ThreadLocal<Track>() {
        @Override
        protected Track initialValue() {
            Session session = current;
            return session == null ? null : session.firstTrack();
        }
    };

    private static final AtomicInteger LAST_TRACK = new AtomicInteger();
    private static final AtomicLong LAST_TOKEN = new AtomicLong();
    private static final long[] NO_WORDS = {};

    /** Null unless tracing is on. */
    static volatile Session current;

    private static Session prepared;

    /** Not atomic, as it is raised where the stack has no room for a call. */
    static long dropped;

    /** A bit for each function that ran outside any flow. Racing writers may lose one. */
    private static long[] outsideFlows = NO_WORDS;

    final Integrations integrations;

    private final boolean mute;
    private final boolean watchSyscalls;
    private final Queue<Track> tracks = new ConcurrentLinkedQueue<>();

    /** Some pools erase their threads' locals between tasks. */
    private final Identities<Track> byThread = new Identities<>(null);

    private final Map<Integer, Position> positionsByTid = new ConcurrentHashMap<>();
    private final Tasks starting = new Tasks();
    private final Outgoing outgoing;
    private final Map<String, String> skipped = new ConcurrentHashMap<>();

    private Session(boolean mute, boolean watchSyscalls, int oneIn, String origins) {
        this.mute = mute;
        this.watchSyscalls = watchSyscalls;
        Lottery lottery = new Lottery(oneIn);
        outgoing = new Outgoing(new Records(nextTrack(), 0), origins, lottery);
        integrations = new Integrations(lottery, outgoing, starting, watchSyscalls);
    }

    /** The calling thread's track, or null if it has none. */
    static Track existingTrack() {
        Track track = TRACKS.get();
        return track != null && track.live ? track : null;
    }

    /** The calling thread's track, or null if tracing is off. */
    static Track track() {
        Track track = existingTrack();
        Session session = current;
        if (track == null && session != null) {
            track = session.newTrack();
            TRACKS.set(track);
        }
        return track;
    }

    static Track trackOf(Object thread) {
        Session session = current;
        return session == null ? null : session.byThread.get(thread);
    }

    private Track firstTrack() {
        Track track = byThread.get(Thread.currentThread());
        long cause = starting.take(Thread.currentThread());
        if (track == null && cause != 0) {
            track = newTrack();
            track.inherited = track.takeUp(cause);
        }
        return track;
    }

    private Track newTrack() {
        Track track = new Track(new Records(nextTrack(), Records.currentTid()), mute);
        tracks.add(track);
        byThread.put(track.thread, track);
        if (watchSyscalls && Threads.isVirtual(track.thread)) {
            track.position = positionsByTid.get(Records.currentTid());
        } else if (watchSyscalls) {
            track.position = new Position(track.records);
            positionsByTid.put(track.records.tid, track.position);
        }
        track.live = current == this;
        return track;
    }

    private static int nextTrack() {
        return (LAST_TRACK.getAndIncrement() & Integer.MAX_VALUE) % Integer.MAX_VALUE + 1;
    }

    /** Names a request, or a call that hands work off. */
    static long nextToken() {
        return LAST_TOKEN.incrementAndGet();
    }

    static void noteOutsideFlow(int function) {
        long[] bits = outsideFlows;
        int word = function >>> 6;
        if (word < bits.length && (bits[word] & 1L << function) == 0) {
            bits[word] |= 1L << function;
        }
    }

    /** Tells the user, once, of something that goes untraced. */
    static void skip(String name, String reason) {
        Session session = current;
        if (session != null && !session.skipped.containsKey(name)) {
            session.skipped.put(name, reason);
        }
    }

    /** Returns {@link Integrations#sites}. */
    static String[] prepare(boolean mute, boolean watchSyscalls, int oneIn, String origins) {
        prepared = new Session(mute, watchSyscalls, oneIn, origins);
        return prepared.integrations.sites();
    }

    /** Measures what timing one call costs, in nanoseconds. It also gets the probes compiled. */
    static long calibrate(boolean mayUseCounter) throws InterruptedException {
        Clock.start(mayUseCounter);
        final int calls = 2000;
        Track track = new Track(new Records(Records.CALIBRATION, 0), false);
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

    static void start() {
        dropped = 0;
        outsideFlows = new long[1 << 14];
        current = prepared;
    }

    /** Sends every track's records, then a heartbeat. Returns how many calls were dropped. */
    static long flush(boolean evenIfEmpty) {
        Clock.adjust();
        long now = Clock.now();
        for (Iterator<Track> all = prepared.tracks.iterator(); all.hasNext(); ) {
            Track track = all.next();
            if (!track.thread.isAlive()) {
                all.remove();
                prepared.forget(track);
            }
            track.records.flush(now, evenIfEmpty);
        }
        prepared.outgoing.records.flush(now, evenIfEmpty);
        Records.send(0, 0, 0, 0, now, null, NO_WORDS, 0, 0);
        return dropped;
    }

    private void forget(Track track) {
        byThread.replace(track.thread, track, null);
        if (track.position != null && !Threads.isVirtual(track.thread)) {
            positionsByTid.remove(track.records.tid, track.position);
        }
        track.close();
    }

    /** Returns a name and a reason for each thing that is going untraced. */
    static String[] limits() {
        List<String> limits = new ArrayList<>();
        for (Map.Entry<String, String> limit : prepared.skipped.entrySet()) {
            limits.add(limit.getKey());
            limits.add(limit.getValue());
        }
        return limits.toArray(new String[0]);
    }

    /** Ends tracing and sends what is left. Returns the bits of the functions outside flows. */
    static long[] stop() throws InterruptedException {
        current = null;
        long[] bits = outsideFlows;
        outsideFlows = NO_WORDS;
        if (prepared != null) {
            for (Track track : prepared.tracks) {
                track.live = false;
            }
            // Lets threads that are inside a probe finish the record that they are writing.
            Thread.sleep(10);
            for (Track track : prepared.tracks) {
                track.close();
            }
            flush(true);
            prepared = null;
        }
        return bits;
    }
}
