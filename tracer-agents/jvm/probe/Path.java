package java.ajaxtrace;

/**
 * One call path of one flow, and the call that is running on it now.
 *
 * <p>A recursive call has a path of its own, so a path never runs twice at once.
 */
final class Path implements Hook.Scope {
    /** These stand for a function at a root: of a request, of handed-off work, and of nobody's. */
    static final int REQUEST = -1;

    static final int TASK = -2;
    static final int AWAY = -3;

    /** This root has no record, so each call beneath it is a flow of its own. It outlasts those. */
    static final int OWN = -4;

    /** This many calls decide whether to mute, and one in this many muted calls is timed. */
    private static final int WINDOW = 100;

    private static final long MUTE_BELOW_NANOS = 10_000;
    private static final Path[] NO_CHILDREN = new Path[1];

    final Track track;
    final Path parent;
    final int function;
    final int depth;

    /** Of a root: what the thread was doing, and how many paths that had. */
    final Path outer;

    final int outerPaths;

    /** What work that the running call hands off has for its cause, or 0 if there is none yet. */
    long token;

    /** The same, once it has been asked for. It is that of an earlier call if its token differs. */
    Cause cause;

    final Path root;

    /** Of a root. Null until it is needed. */
    private Life life;

    /** Of a call beneath {@link #OWN}: what sets it off. */
    String trigger;

    /** Of a root: the message that it is the work of, which ends with it. */
    Cause message;

    /** Of a running Kotlin suspend function: the continuation by which it is known. */
    Object continuation;

    /** Whether that function will make a continuation of its own. */
    boolean isMachine;

    /** An open-addressed table by function, never more than half full. */
    Path[] children = NO_CHILDREN;

    private int childCount;

    /** The newest child. Finding it takes fewer loads than the table. */
    private Path likelyChild;

    private int likelyCallee = REQUEST;

    /** How far the running call lies beneath the innermost timed one: 0 if it is timed itself. */
    int level;

    /** When the running call began, if it is timed or checked. It is 0 if it was unmuted since. */
    long start;

    /** While the running call is in a constructor's {@code super(…)}: that function. Otherwise 0. */
    int awaited;

    /** Recursive calls beneath it that are running, and could not be recorded. */
    int unrecorded;

    /** Whether its arguments are recorded. */
    boolean hasValues;

    boolean muted;
    int untilCheck;
    long meanNanos;

    /** Muted calls that have ended and are not yet recorded. */
    long counted;

    /** How many of those threw. */
    int thrown;

    /** What a slow one among those took beyond the mean. */
    long surplusNanos;

    boolean hasCountedChildren;

    private int windowCalls;
    private long windowNanos;

    Path(Track track, int function, Cause cause, Path outer, int outerPaths) {
        this.track = track;
        this.parent = null;
        this.function = function;
        this.depth = outer == null ? 0 : outer.depth + 1;
        this.outer = outer;
        this.outerPaths = outerPaths;
        this.token = cause.token;
        this.cause = cause;
        this.life = function == OWN ? null : cause.life;
        this.root = this;
    }

    private Path(Path parent, int function) {
        this.track = parent.track;
        this.parent = parent;
        this.function = function;
        this.depth = parent.depth + 1;
        this.outer = null;
        this.outerPaths = 0;
        this.root = parent.root;
    }

    Life life() {
        return root.life != null ? root.life : (root.life = new Life(null));
    }

    /** For a root whose call has ended, or is suspended and so keeps what it owns. */
    void leaveLife(boolean isSuspended) {
        if (life != null && !isSuspended) {
            life.forget();
        }
        life = function == OWN ? null : life;
    }

    /** The running call is a timed one from now on. */
    void begin(long time) {
        level = 0;
        start = time;
        token = 0;
    }

    @Override
    public void exit(Object result, boolean threw) {
        if (track.statement == this) {
            track.statement = null;
        }
        track.exit(this, threw ? Wire.TAG_THROW : Wire.TAG_RETURN);
    }

    Path child(int callee) {
        if (callee == likelyCallee) {
            return likelyChild;
        }
        Path[] table = children;
        Path child = table[callee & (table.length - 1)];
        return child != null && child.function == callee ? child : findOrAdd(callee);
    }

    boolean hasCalled(int callee) {
        return children[slot(children, callee)] != null;
    }

    private Path findOrAdd(int callee) {
        Path child = children[slot(children, callee)];
        if (child != null) {
            return child;
        }
        boolean isKept = track.admit(depth + 1);
        child = new Path(this, callee);
        // A path that is not kept is never muted, so its calls are all recorded.
        if (isKept) {
            if (2 * (childCount + 1) > children.length) {
                grow();
            }
            children[slot(children, callee)] = child;
            childCount++;
            likelyChild = child;
            likelyCallee = callee;
        }
        return child;
    }

    private void grow() {
        Path[] larger = new Path[4 * children.length];
        for (Path child : children) {
            if (child != null) {
                larger[slot(larger, child.function)] = child;
            }
        }
        children = larger;
    }

    private static int slot(Path[] table, int callee) {
        int slot = callee & (table.length - 1);
        while (table[slot] != null && table[slot].function != callee) {
            slot = (slot + 1) & (table.length - 1);
        }
        return slot;
    }

    /** Learns from the one muted call in a window that is timed, though it gets no record. */
    void checked(long nanos) {
        measured(nanos);
        if (!muted) {
            surplusNanos += nanos - meanNanos;
        }
    }

    /** Learns from a timed call whether to count the next ones only. */
    void measured(long nanos) {
        if (muted) {
            muted = nanos < MUTE_BELOW_NANOS;
            if (muted) {
                meanNanos += (nanos - meanNanos) / 8;
            }
            untilCheck = WINDOW;
            return;
        }
        windowNanos += nanos;
        if (++windowCalls == WINDOW) {
            long mean = windowNanos / WINDOW;
            muted = mean < MUTE_BELOW_NANOS;
            if (muted) {
                meanNanos = mean;
            }
            untilCheck = WINDOW;
            windowCalls = 0;
            windowNanos = 0;
        }
    }

    /** Records the muted calls that have ended on this path, and beneath it. */
    void recordCounted(Records records, int level) {
        records.counted(function, level, counted, thrown, counted * meanNanos + surplusNanos);
        thrown = 0;
        surplusNanos = 0;
        counted = 0;
        if (hasCountedChildren) {
            recordCountedChildren(records, level + 1);
        }
    }

    void recordCountedChildren(Records records, int level) {
        boolean remaining = false;
        for (Path child : children) {
            if (child != null && child.counted > 0) {
                child.recordCounted(records, level);
            }
            // What is left belongs to a call that is still running.
            remaining |= child != null && child.hasCountedChildren;
        }
        hasCountedChildren = remaining;
    }
}
