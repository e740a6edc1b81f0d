package java.ajaxtrace;

/** The times in which a flow's thread cannot go on. Each is a call, named for what it waits for. */
final class Waits {
    /** As what a wait has {@link Path#awaited}, it lets any traced call end one whose end was missed. */
    private static final int NOTHING = -1;

    /** A shorter time in a queue is that of waking a thread. */
    static final long MIN_QUEUED_NANOS = 1_000_000;

    /** By the class of what is waited for. They take no lock, which could be contended in turn. */
    private final Identities<Integer> locks = new Identities<>("the names of some locks");

    private final Identities<Integer> pools = new Identities<>("the names of some pools");
    private int sleep;

    /** A request's own wait for its reply is told already. */
    static boolean mayWait(Track track) {
        Path top = track == null ? null : track.top;
        return top != null
                && top.awaited == 0
                && top.function != Path.OWN
                && (top.parent != null || top.cause != Cause.UNKNOWN)
                && track.sending == null;
    }

    /** The rest are only for a thread that {@link #mayWait}, and may return null. */
    Path sleep(Track track) {
        sleep = sleep != 0 ? sleep : Names.ofWait("sleep", null);
        return begin(track, sleep);
    }

    /** The lock is an object, or for the monitor of static methods a class. */
    Path lock(Track track, Object lock) {
        return begin(track, named(locks, "lock", lock instanceof Class ? (Class<?>) lock : lock.getClass()));
    }

    Path pool(Track track) {
        return begin(track, named(pools, "pool", track.pool));
    }

    private static int named(Identities<Integer> known, String name, Class<?> type) {
        Integer function = known.get(type);
        if (function == null) {
            String what = type.getName();
            // The JDK's locks wait on an object of an inner class.
            what = what.startsWith("java.util.concurrent.") && what.endsWith("Sync") ? what.substring(0, what.indexOf('$')) : what;
            known.put(type, function = Names.ofWait(name, what));
        }
        return function;
    }

    private static Path begin(Track track, int function) {
        Path wait = function == 0 ? null : track.enter(track.top, function);
        if (wait != null) {
            wait.awaited = NOTHING;
        }
        return wait;
    }

    /** Ends the wait that is running, if one is. */
    static void end(Track track) {
        if (track != null && track.top != null && track.top.awaited == NOTHING) {
            track.exit(track.top, Wire.TAG_RETURN);
        }
    }

    /** Says who has the lock that a wait is for. That thread goes on meanwhile, so this is of a moment ago. */
    static void heldBy(Path wait, Thread holder) {
        if (wait == null || wait.level > 0 || holder == null) {
            return;
        }
        Track other = Session.trackOf(holder);
        Path call = other == null ? null : other.top;
        while (call != null && (call.awaited == NOTHING || call == other.statement)) {
            call = call.parent;
        }
        Notes.held(wait.track.records, Clock.now(), call == null ? 0 : Math.max(0, call.function), Triggers.nameOf(holder));
    }

    /** Says how long a task had waited for the calling thread. */
    static void queued(Cause cause, long since) {
        long waited = Clock.now() - since;
        Path root = waited < MIN_QUEUED_NANOS || cause.token <= 0 ? null : Tasks.takeUp(null, cause);
        if (root != null) {
            Notes.spent(root.track.records, Clock.now(), Wire.KIND_WAIT, cause.token, 0, waited, waited, waited, threads());
            root.exit(null, false);
        }
    }

    /** As in {@code http-nio-8080-exec-*}. */
    static String threads() {
        String name = Triggers.nameOf(Thread.currentThread());
        int end = name.length();
        while (end > 0 && Character.isDigit(name.charAt(end - 1))) {
            end--;
        }
        return name.substring(0, end) + "*";
    }

    /** The JVM has these two called around the wait for a monitor. */
    static void contended(Object monitor) {
        try {
            Session session = Session.current;
            Track track = session == null ? null : Session.existingTrack();
            if (mayWait(track)) {
                session.integrations.waits.lock(track, monitor);
            }
        } catch (RuntimeException | VirtualMachineError e) {
            Session.dropped += e == Budget.SPENT ? 0 : 1;
        }
    }

    static void entered() {
        end(Session.existingTrack());
    }
}
