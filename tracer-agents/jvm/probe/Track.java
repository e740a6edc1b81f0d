package java.ajaxtrace;

import java.util.ArrayList;

/**
 * One thread's stack of traced calls.
 *
 * <p>A thread may run one flow's task in the middle of another's call, so roots nest.
 *
 * <p>Any call in here may overflow the stack. So a record is written before the fields that say it
 * was, and an exit first ends whatever was left above it.
 */
final class Track {
    /** With its smallest buffer, its first two paths, and its entries in the session. */
    static final int BYTES = 800;

    /** So that one flow does not take all of {@link Budget#PATHS}. */
    private static final int MAX_PATHS = 20_000;

    /** What a thread keeps of its own flows' paths between them. */
    private static final int MAX_OWN_PATHS = 64;

    /** After so many flows of its own, a thread records the counts of the muted ones. */
    private static final int OWN_CALLS_A_RECORD = 1 << 16;

    final Thread thread = Thread.currentThread();
    final Records records;

    /**
     * Cleared when tracing ends, after which the thread leaves this track alone. It need not be
     * volatile, which would cost every call: reading the clock reads it anew, as one call in 100 does.
     */
    boolean live = true;

    /** The innermost running call or root, or null outside a flow. */
    Path top;

    /** The root that stands while the thread has stepped out of its flow. */
    private Path away;

    /** The root of the calls that the thread makes outside any flow, which learns to mute the hot ones. */
    private Path own;

    private int ownPaths;
    private int ownCalls;

    /** The root that a pool's worker keeps until it asks for its next task. */
    Path pooled;

    /** The scope of a container's hook, while the thread serves a request within it. */
    Hook.Scope serving;

    /** The scope of a client's hook, while the thread sends a request within it. */
    Hook.Scope sending;

    /** For each of Vert.x's dispatches that have begun, the root that it opened, or null. */
    ArrayList<Path> dispatches;

    /** Whether the dispatch that comes next is known to be for the present flow. */
    boolean ownsDispatch;

    /** Whether the thread polls for Kafka's records, and the root of the one that it has in hand. */
    boolean pollsRecords;

    Path record;

    /** Whether the coroutine that goes on next does so with a failure. */
    boolean hasFailure;

    /** Of an event loop that serves with Reactor. */
    Subscribers.Young young;

    /** The SQL statement that is running. */
    Path statement;

    /** The class of the pool that it is asking for a connection. */
    Class<?> pool;

    /** How long the work that it has just begun had waited for a thread. */
    long queuedNanos;

    Throws thrown;

    /** Whether it serves a request that {@code --one-in} left out, where no container tells of that. */
    boolean isPassingOver;

    /** Null if syscalls are not watched. A virtual thread has its carrier's. */
    Position position;

    private final boolean mute;
    private final Allowance allowance = new Allowance();

    /** How many paths are kept beneath the innermost root, and beneath all. */
    private int paths;

    private int allPaths;

    Track(Records records, boolean mute) {
        this.records = records;
        this.mute = mute;
    }

    Path innermost() {
        return top != null ? top : away;
    }

    /** Whether no request's call is running, so that a container may bind the thread. */
    boolean isIdle() {
        return top == null || top.function == Path.TASK || top.root.function == Path.OWN;
    }

    /** Makes room for a new path. Returns whether it may be kept after its call. */
    boolean admit(int depth) {
        allowance.reach(depth);
        if (paths >= MAX_PATHS || !allowance.mayKeep(allPaths + 1)) {
            return false;
        }
        paths++;
        allPaths++;
        return true;
    }

    Path openRoot(int function) {
        Path root = newRoot(function, new Cause(0, new Life(null)));
        records.enter(function, Clock.now());
        return open(root);
    }

    /** Enters a call that nothing traced has asked for. */
    Path enterOwn(int function) {
        if (own == null || own.outer != away || own.outerPaths != paths) {
            dropOwn();
            own = new Path(this, Path.OWN, Cause.NOBODY, away, paths);
        }
        paths = ownPaths;
        goTo(own);
        try {
            // Beneath a muted call with no caller, a syscall would have no place.
            own.child(function).muted &= position == null;
            return enter(own, function);
        } finally {
            if (top == own) {
                leaveOwn(false);
            }
        }
    }

    private void leaveOwn(boolean isSuspended) {
        Path root = top;
        goTo(root.outer);
        root.leaveLife(isSuspended);
        if (root != own) {
            allPaths -= paths;
        } else if ((ownPaths = paths) > MAX_OWN_PATHS) {
            dropOwn();
        }
        paths = root.outerPaths;
        if (root != own || ++ownCalls % OWN_CALLS_A_RECORD == 0) {
            recordOwnCounts(root);
        }
        if (own == null && top == null && away == null) {
            allowance.trim();
        }
    }

    /** If it is running, beneath other roots, it settles its paths when it ends. */
    private void dropOwn() {
        if (own != null && !isRunning(own)) {
            recordOwnCounts(own);
            allPaths -= ownPaths;
        }
        own = null;
        ownPaths = 0;
    }

    boolean isRunning(Path root) {
        Path path = innermost();
        while (path != null && path.root != root) {
            path = path.root.outer;
        }
        return path != null;
    }

    /** Counts need a record to lie beneath. */
    private void recordOwnCounts(Path root) {
        if (root.hasCountedChildren) {
            records.takeUp(0, Clock.now());
            root.recordCountedChildren(records, 0);
            records.exit(Wire.TAG_RETURN, Clock.now());
        }
    }

    /** Before a call's first record. */
    private void announce(Path path) {
        if (path.parent.function == Path.OWN) {
            recordOwnCounts(path.parent);
            // Its first call is timed, and so comes here on its own thread.
            path.trigger = path.trigger != null ? path.trigger : Triggers.find();
            Notes.triggered(records, Clock.now(), Session.nextToken(), path.trigger);
        } else if (path.counted > 0) {
            path.recordCounted(records, 0);
        }
    }

    /** Begins work for a request. */
    Path bind(Cause request) {
        Path root = newRoot(Path.REQUEST, request);
        records.bind(request.token, Clock.now());
        return open(root);
    }

    /** Begins work that a call handed off, or work that is nobody's. Null if it is no change. */
    Path takeUp(Cause cause) {
        boolean isAway = cause.token == 0;
        if (top == null ? isAway : !isAway && top.level == 0 && top.token == cause.token && top.life() == cause.life) {
            return null;
        }
        Path root = newRoot(isAway ? Path.AWAY : Path.TASK, cause);
        records.takeUp(Math.max(cause.token, 0), Clock.now());
        return open(root);
    }

    /** Names the innermost call, for work that it hands off. Returns 0 outside a flow. */
    long handOff() {
        Path call = top;
        if (call == null) {
            return 0;
        }
        unmuteAll();
        if (call.token == 0) {
            long token = Session.nextToken();
            records.handOff(token, Clock.now());
            call.token = token;
        }
        return call.token;
    }

    /** The innermost call, as the cause of work that it hands off. Only within a flow. */
    Cause cause() {
        long token = handOff();
        if (top.cause == null || top.cause.token != token) {
            top.cause = new Cause(token, top.life());
        }
        return top.cause;
    }

    /**
     * Takes a running call off the stack, to go on later on any thread. Its own exit then does
     * nothing. Returns the token for {@link #resume}, or 0 if the call is not running.
     */
    long suspend(Path call) {
        if (!live || call.function < 0 || !(top == call || unwindTo(call))) {
            return 0;
        }
        unmuteAll();
        call.token = call.token != 0 ? call.token : Session.nextToken();
        // A part of a call says nothing about whether to mute it.
        call.start = 0;
        leaveTimed(call, Wire.TAG_SUSPEND);
        return call.token;
    }

    /** Goes on with a suspended call of this function, in or outside a flow. */
    Path resume(int function, long token) {
        unmuteAll();
        Path call = top == null ? newRoot(function, new Cause(token, new Life(null))) : top.child(function);
        if (call.counted > 0) {
            call.recordCounted(records, 0);
        }
        records.resume(function, token, Clock.now());
        call.begin(0);
        call.token = token;
        return top == null ? open(call) : (top = call);
    }

    private Path newRoot(int function, Cause cause) {
        unmuteAll();
        return new Path(this, function, cause, innermost(), paths);
    }

    private Path open(Path root) {
        goTo(root);
        paths = 0;
        return root;
    }

    private void goTo(Path path) {
        boolean isAway = path != null && path.function == Path.AWAY;
        top = isAway ? null : path;
        away = isAway ? path : null;
        statement = path == null ? null : statement;
        if (position != null) {
            position.setTrack(top == null ? 0 : records.track);
        }
    }

    /** Moves a virtual thread that is about to run to its carrier's position. */
    void mount(Position carriers) {
        position = carriers;
        carriers.setTrack(top == null ? 0 : records.track);
        carriers.setLevels(top == null ? 0 : top.level);
        for (Path path = top; path != null && path.level > 0; path = path.parent) {
            carriers.setMuted(path.level, path.function);
        }
    }

    /**
     * Returns the caller of a function that begins now, or null outside a flow.
     *
     * <p>No handler may cover a {@code super(…)}, so a constructor that is in one may be long gone.
     */
    Path callerOf(int function) {
        Path caller = top;
        while (caller != null
                && caller.awaited != 0
                && caller.awaited != function
                && !caller.hasCalled(function)
                && !isConstructing(caller.function)) {
            endAbove(caller.depth - 1, Wire.TAG_THROW);
            caller = live ? top : null;
        }
        return caller;
    }

    /** Walks the thread's stack. */
    private static native boolean isConstructing(int function);

    Path enter(Path caller, int function) {
        Path path = caller.child(function);
        if (path.muted && caller.level < Wire.MAX_MUTED_LEVELS) {
            if (--path.untilCheck <= 0) {
                path.start = Clock.now();
            }
            path.level = caller.level + 1;
            if (position != null) {
                position.setMuted(path.level, function);
                position.setLevels(path.level);
            }
            top = path;
        } else {
            enterTimed(path);
        }
        return path;
    }

    private void enterTimed(Path path) {
        unmuteAll();
        announce(path);
        long now = Clock.now();
        records.enter(path.function, now);
        path.begin(now);
        top = path;
    }

    /** Makes timed calls of the running muted ones, since something beneath them needs a parent. */
    void unmuteAll() {
        if (top != null && top.level > 0) {
            // Before the time is read, or a syscall in here would put these calls beneath themselves.
            if (position != null) {
                position.setLevels(0);
            }
            unmute(top, Clock.now());
        }
    }

    private void unmute(Path path, long now) {
        if (path.parent.level > 0) {
            unmute(path.parent, now);
        }
        announce(path);
        records.enter(path.function, now);
        path.begin(0);
    }

    void exit(Path path, int how) {
        if (live && (top == path || unwindTo(path))) {
            leave(path, how);
        }
    }

    /** Ends the calls above a path as thrown. Returns whether that path is still running. */
    boolean unwindTo(Path path) {
        endAbove(path.depth, Wire.TAG_THROW);
        return innermost() == path;
    }

    /** Ends what lies deeper than this. With -1 that is everything. */
    void endAbove(int depth, int how) {
        for (Path path = innermost(); live && path != null && path.depth > depth; ) {
            path.awaited = 0;
            path.unrecorded = 0;
            leave(path, how);
            path = innermost();
        }
    }

    void leave(Path path, int how) {
        if (path.level == 0) {
            leaveTimed(path, how);
            return;
        }
        if (position != null) {
            position.setLevels(path.level - 1);
        }
        if (path.untilCheck <= 0) {
            path.checked(Clock.now() - path.start);
        }
        path.counted++;
        if (how == Wire.TAG_THROW) {
            path.thrown++;
        }
        path.parent.hasCountedChildren = true;
        top = path.parent;
        if (top.function == Path.OWN) {
            leaveOwn(false);
        }
    }

    private void leaveTimed(Path path, int how) {
        // Before the time is read, or a syscall could fall after the end of its flow.
        if (position != null && (path.parent == null || path.parent.function == Path.OWN)) {
            position.setTrack(0);
        }
        long now = Clock.now();
        if (path.hasCountedChildren) {
            path.recordCountedChildren(records, 0);
        }
        if (how == Wire.TAG_SUSPEND) {
            records.suspend(path.token, now);
        } else {
            records.exit(path.function < 0 ? Wire.TAG_RETURN : how, now);
        }
        if (path.parent == null) {
            if (path.function >= 0) {
                path.leaveLife(how == Wire.TAG_SUSPEND);
            }
            if (path.message != null && how != Wire.TAG_LEFT_OPEN) {
                Exchanges.finish(this, path.message, null);
            }
            goTo(path.outer);
            allPaths -= paths;
            paths = path.outerPaths;
            if (path.outer == null) {
                allowance.trim();
            }
        } else {
            top = path.parent;
        }
        if (mute && path.start != 0) {
            path.measured(now - path.start);
        }
        if (path.parent != null && top.function == Path.OWN) {
            leaveOwn(how == Wire.TAG_SUSPEND);
        }
    }

    /** Records the calls that are still open, with their counts, once the thread has let go. */
    void close() {
        // It may be a carrier's, which runs another thread by now.
        position = null;
        serving = null;
        sending = null;
        unmuteAll();
        for (Path path = innermost(); path != null; path = path.parent != null ? path.parent : path.outer) {
            if (path.function != Path.OWN) {
                leaveTimed(path, Wire.TAG_LEFT_OPEN);
            }
        }
        pooled = null;
        record = null;
        young = null;
        pool = null;
        top = null;
        away = null;
        dropOwn();
    }

    /** Gives back its memory, once its last records have been sent. */
    void release() {
        records.release();
        allowance.release();
        Budget.THREADS.give(BYTES);
    }
}
