package java.ajaxtrace;

import java.util.Arrays;
import java.util.Iterator;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;

/**
 * One spell of tracing. The agent's native thread calls it from {@code prepare} to {@code stop}.
 *
 * <p>Nothing here takes a lock, since the scheduler of virtual threads runs through it.
 */
final class Session {
    /** A thread's first look also tells whether it was started by a traced call. */
    private static final ThreadLocal<Track> TRACKS = new ThreadLocal<Track>() {
        @Override
        protected Track initialValue() {
            Session session = current;
            return session == null ? null : session.firstTrack();
        }
    };

    private static final AtomicInteger LAST_TRACK = new AtomicInteger();
    private static final AtomicLong LAST_TOKEN = new AtomicLong();
    private static final int MAX_SKIPPED = 1000;

    /** These make calls enough for the probes to go to the optimising compiler. */
    private static final int LEAST_ROUNDS = 10;

    /** How long the compilers are given for that. */
    private static final long COMPILING_NANOS = 140_000_000;

    private static long compiledBy;

    /** Null before JDK 19. */
    private static final Class<?> VIRTUAL_THREAD = virtualThreadClass();

    /** Null unless tracing is on. */
    static volatile Session current;

    /** Set from before the classes are rewritten until the last records are sent. */
    private static volatile Session prepared;

    /** Not atomic, as it is raised where the stack has no room for a call. */
    static long dropped;

    /** A bit for each function that ran outside any flow. Racing writers may lose one. */
    private static long[] outsideFlows = Records.NO_WORDS;

    final Integrations integrations;

    /** Whether a call that no request brings opens a flow. */
    final boolean opensFlows;

    /** It may run the application's class loaders. */
    private final Thread agent = Thread.currentThread();

    private final boolean mute;
    private final Queue<Track> tracks = new ConcurrentLinkedQueue<>();

    /** Some pools erase their threads' locals between tasks. */
    private final Identities<Track> byThread = new Identities<>(null);

    private final Map<Integer, Position> positionsByTid = new ConcurrentSkipListMap<>();
    private final Identities<Long> loaderIds = new Identities<>(null);
    private final AtomicReference<Skip[]> skips = new AtomicReference<>(new Skip[0]);

    private static final class Skip {
        final String code;
        final String name;
        final String reason;

        Skip(String code, String name, String reason) {
            this.code = code;
            this.name = name;
            this.reason = reason;
        }
    }

    private Session(boolean mute, boolean opensFlows, Integrations integrations) {
        this.opensFlows = opensFlows;
        this.mute = mute;
        this.integrations = integrations;
    }

    private static Class<?> virtualThreadClass() {
        try {
            return Class.forName("java.lang.VirtualThread", false, null);
        } catch (ClassNotFoundException e) {
            return null;
        }
    }

    private static boolean isOnVirtualThread() {
        return VIRTUAL_THREAD != null && Thread.currentThread().getClass() == VIRTUAL_THREAD;
    }

    /** A look at a thread's locals gives it a table of them, and these threads may be millions. */
    private static Track virtualTrack() {
        Session session = current;
        return session == null ? null : session.firstTrack();
    }

    /** The calling thread's track, or null if it has none. */
    static Track existingTrack() {
        Track track = isOnVirtualThread() ? virtualTrack() : TRACKS.get();
        return track != null && track.live ? track : null;
    }

    /** The calling thread's track, or null if tracing is off. May throw {@link Budget#SPENT}. */
    static Track track() {
        Track track = existingTrack();
        Session session = current;
        if (track == null && session != null) {
            track = session.newTrack();
            if (!isOnVirtualThread()) {
                TRACKS.set(track);
            }
        }
        return track;
    }

    static Track trackOf(Object thread) {
        Session session = current;
        return session == null ? null : session.byThread.get(thread);
    }

    private Track firstTrack() {
        Track track = byThread.get(Thread.currentThread());
        Cause cause = track == null ? integrations.starting.take(Thread.currentThread()) : Cause.NOBODY;
        if (cause != Cause.NOBODY) {
            try {
                track = newTrack();
            } catch (RuntimeException spent) {
                return null;
            }
            track.takeUp(cause);
        }
        return track;
    }

    private Track newTrack() {
        Budget.THREADS.require(Track.BYTES);
        Track track = new Track(new Records(nextTrack(), Records.currentTid()), mute);
        tracks.add(track);
        byThread.put(track.thread, track);
        if (integrations.watchesSyscalls && isOnVirtualThread()) {
            track.position = positionsByTid.get(Records.currentTid());
        } else if (integrations.watchesSyscalls) {
            track.position = Position.watch(track.records);
            if (track.position != null) {
                positionsByTid.put(track.records.tid, track.position);
            }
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

    /** Returns the call's path if it opens a flow of its own, and else null. */
    static Path enterOutsideFlow(int function) {
        Session session = current;
        Track track = session != null && session.opensFlows && Thread.currentThread() != session.agent ? track() : null;
        if (track != null) {
            return track.enterOwn(function);
        }
        noteOutsideFlow(function);
        return null;
    }

    private static void noteOutsideFlow(int function) {
        long[] bits = outsideFlows;
        int word = function >>> 6;
        if (word < bits.length && (bits[word] & 1L << function) == 0) {
            bits[word] |= 1L << function;
        }
    }

    /** Tells the user, once, of something that goes untraced. */
    static void skip(String code, String name, String reason) {
        Session session = current;
        while (session != null) {
            Skip[] said = session.skips.get();
            for (Skip skip : said) {
                if (skip.name.equals(name) || said.length >= MAX_SKIPPED) {
                    return;
                }
            }
            Skip[] more = Arrays.copyOf(said, said.length + 1);
            more[said.length] = new Skip(code, name, reason);
            if (session.skips.compareAndSet(said, more)) {
                return;
            }
        }
    }

    /** Returns the {@link Integrations}, which have no hooks yet. */
    static Object prepare(boolean mute, boolean opensFlows, boolean watchesSyscalls, boolean recordsValues, int oneIn, String origins) {
        prepared = new Session(mute, opensFlows, new Integrations(new RequestPicker(oneIn), origins, watchesSyscalls));
        prepared.integrations.recordsValues = recordsValues;
        Throws.prepare();
        return prepared.integrations;
    }

    /** A number that no other loader has, or 0 once tracing is over. Threads that race may get two. */
    static long idOf(ClassLoader loader) {
        Session session = prepared;
        Object key = loader != null ? loader : Session.class;
        Long id = session == null ? Long.valueOf(0) : session.loaderIds.get(key);
        if (id == null) {
            session.loaderIds.put(key, id = nextToken());
        }
        return id;
    }

    static void disable(int site) {
        prepared.integrations.disable(site);
    }

    /** Sets the clock, and has the compiler begin on the probes while the agent looks at the classes. */
    static void warmUp(boolean mayUseCounter) throws InterruptedException {
        Clock.start(mayUseCounter);
        compiledBy = System.nanoTime() + COMPILING_NANOS;
        timeCalls(0);
    }

    /** Measures what timing one call costs, in nanoseconds. */
    static long calibrate() throws InterruptedException {
        return timeCalls(compiledBy - System.nanoTime());
    }

    /** Returns the least time of a call, in rounds that go on for at least so long. */
    private static long timeCalls(long nanos) throws InterruptedException {
        final long began = System.nanoTime();
        final int calls = 2000;
        Track track = new Track(new Records(Records.CALIBRATION, 0), false);
        TRACKS.set(track);
        track.openRoot(0);
        long best = Long.MAX_VALUE;
        for (int round = 0; round < LEAST_ROUNDS || System.nanoTime() - began < nanos; round++) {
            long start = System.nanoTime();
            for (int i = 0; i < calls; i++) {
                Probe.exit(Probe.enter(0));
            }
            best = Math.min(best, System.nanoTime() - start);
            // Leaves the processor to the application, and to the compiler.
            Thread.sleep(3);
        }
        TRACKS.remove();
        track.records.release();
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
            boolean isOver = !track.thread.isAlive() && !isMounted(track);
            if (isOver) {
                all.remove();
                prepared.forget(track);
            }
            track.records.flush(now, evenIfEmpty);
            if (isOver) {
                track.release();
            }
        }
        Records.send(Wire.NO_TRACK, 0, 0, 0, now, null, Records.NO_WORDS, 0, 0);
        return dropped;
    }

    /** A carrier winds up a virtual thread that has ended, and its syscalls still name that track. */
    private static boolean isMounted(Track track) {
        return track.thread.getClass() == VIRTUAL_THREAD && track.position != null && track.position.isOn(track.records.track);
    }

    private void forget(Track track) {
        byThread.replace(track.thread, track, null);
        if (track.position != null && track.thread.getClass() != VIRTUAL_THREAD) {
            positionsByTid.remove(track.records.tid, track.position);
            track.position.release();
        }
        track.close();
    }

    /** Ends the requests whose bodies were left unread. */
    static void sweep(boolean isLast) {
        prepared.integrations.sweep(isLast);
    }

    /** What has gone untraced, but for the first so many. */
    static Object[] skips(int known) {
        Skip[] all = prepared.skips.get();
        return Arrays.copyOfRange(all, known, all.length);
    }

    /** Ends tracing and sends what is left. Returns the bits of the functions outside flows. */
    static long[] stop() throws InterruptedException {
        current = null;
        long[] bits = outsideFlows;
        outsideFlows = Records.NO_WORDS;
        if (prepared != null) {
            for (Track track : prepared.tracks) {
                track.live = false;
            }
            // Lets threads that are inside a probe finish the record that they are writing.
            Thread.sleep(10);
            for (Track track : prepared.tracks) {
                prepared.forget(track);
            }
            flush(true);
            for (Track track : prepared.tracks) {
                track.release();
            }
            prepared = null;
        }
        return bits;
    }
}
