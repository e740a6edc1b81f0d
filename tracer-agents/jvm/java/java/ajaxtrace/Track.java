package java.ajaxtrace;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/**
 * One thread's stack of traced calls.
 *
 * <p>Any call in here may overflow the stack. So a record is written before the fields that say it
 * was, and an exit first ends whatever was left above it.
 */
final class Track {
    /** {@code MAX_MUTED_LEVELS} and {@code Position}, in tracer-common's {@code batch.rs}. */
    private static final int MAX_MUTED_LEVELS = 30;

    private static final int POSITION_LEVELS = 4;
    private static final int POSITION_BYTES = 8 + 4 * MAX_MUTED_LEVELS;

    /** Bounds what one flow takes of the target's heap, at about 100 bytes a path. */
    private static final int MAX_PATHS = 20_000;

    final Thread thread = Thread.currentThread();
    final Records records;

    /**
     * Cleared when tracing ends, after which the thread leaves this track alone. It need not be
     * volatile, which would cost every call: a timed call reads it anew, and one in 100 is timed.
     */
    boolean live = true;

    /** The innermost running call, or null outside a flow. */
    Path top;

    private final boolean mute;

    /** What the kernel copies onto this thread's syscalls, or null if they are not watched. */
    private final ByteBuffer position;

    private int paths;

    Track(Records records, boolean mute, boolean watchSyscalls) {
        this.records = records;
        this.mute = mute;
        if (watchSyscalls) {
            position = ByteBuffer.allocateDirect(POSITION_BYTES).order(ByteOrder.nativeOrder());
            records.announce(position);
        } else {
            position = null;
        }
    }

    boolean mayKeepPath() {
        return paths < MAX_PATHS && ++paths > 0;
    }

    Path openRoot(int function) {
        Path root = new Path(this, null, function);
        records.enter(function, Clock.now());
        return open(root);
    }

    /** Begins work for a request. */
    Path bind(long request) {
        Path root = new Path(this, null, Path.REQUEST);
        records.bind(request, Clock.now());
        return open(root);
    }

    private Path open(Path root) {
        top = root;
        paths = 0;
        if (position != null) {
            position.putInt(0, records.track);
        }
        return root;
    }

    Path enter(Path caller, int function) {
        Path path = caller.child(function);
        // A check waits for a timed caller, or it would have to time the muted calls above it too.
        if (path.muted
                && (--path.untilCheck > 0 || caller.level > 0)
                && caller.level < MAX_MUTED_LEVELS) {
            path.level = caller.level + 1;
            if (position != null) {
                position.putInt(POSITION_LEVELS + 4 * path.level, function);
                position.putInt(POSITION_LEVELS, path.level);
            }
            top = path;
        } else {
            enterTimed(path);
        }
        return path;
    }

    private void enterTimed(Path path) {
        if (path.parent.level > 0) {
            unmute(path.parent, Clock.now());
        }
        if (path.counted > 0) {
            recordCounted(path, 0);
        }
        long now = Clock.now();
        records.enter(path.function, now);
        path.level = 0;
        path.start = now;
        top = path;
    }

    /** Makes timed calls of the running muted ones, since something beneath them needs a parent. */
    private void unmute(Path path, long now) {
        if (path.parent.level > 0) {
            unmute(path.parent, now);
        }
        if (path.counted > 0) {
            recordCounted(path, 0);
        }
        records.enter(path.function, now);
        path.level = 0;
        path.start = 0;
        if (position != null) {
            position.putInt(POSITION_LEVELS, 0);
        }
    }

    void exit(Path path, int how) {
        if (live && (top == path || unwindTo(path))) {
            leave(path, how);
        }
    }

    /** Ends the calls above a path as thrown. Returns whether that path is still running. */
    boolean unwindTo(Path path) {
        while (live && top != null && top.depth > path.depth) {
            leave(top, Records.THROW);
        }
        return top == path;
    }

    private void leave(Path path, int how) {
        if (path.level == 0) {
            leaveTimed(path, how);
            return;
        }
        if (position != null) {
            position.putInt(POSITION_LEVELS, path.level - 1);
        }
        path.counted++;
        path.parent.hasCountedChildren = true;
        top = path.parent;
    }

    private void leaveTimed(Path path, int how) {
        // Before the time is read, or a syscall could fall after the end of its flow.
        if (path.parent == null && position != null) {
            position.putInt(0, 0);
        }
        long now = Clock.now();
        if (path.hasCountedChildren) {
            recordCountedChildren(path, 0);
        }
        records.exit(path.function == Path.REQUEST ? Records.UNBIND : how, now);
        top = path.parent;
        if (mute && path.start != 0) {
            path.measured(now - path.start);
        }
    }

    private void recordCounted(Path path, int level) {
        records.counted(path.function, level, path.counted, path.counted * path.meanNanos);
        path.counted = 0;
        if (path.hasCountedChildren) {
            recordCountedChildren(path, level + 1);
        }
    }

    private void recordCountedChildren(Path path, int level) {
        boolean remaining = false;
        for (Path child : path.children) {
            if (child != null && child.counted > 0) {
                recordCounted(child, level);
            }
            // What is left belongs to a call that is still running.
            remaining |= child != null && child.hasCountedChildren;
        }
        path.hasCountedChildren = remaining;
    }

    /** Records the calls that are still open, with their counts, once the thread has let go. */
    void close() {
        long now = Clock.now();
        Path innermost = top;
        if (innermost != null && innermost.level > 0) {
            unmute(innermost, now);
        }
        for (Path path = innermost; path != null; path = path.parent) {
            leaveTimed(path, Records.LEFT_OPEN);
        }
    }
}
