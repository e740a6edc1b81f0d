package java.ajaxtrace;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/** What the kernel copies onto a thread's syscalls. */
final class Position {
    /** Their memory is never freed, so a late write harms nothing. */
    private static final Queue<Position> UNUSED = new ConcurrentLinkedQueue<>();

    /** Is never written. It is set aside before any thread can need it. */
    private static volatile ByteBuffer nowhere;

    private final ByteBuffer bytes;

    private Position(ByteBuffer bytes) {
        this.bytes = bytes.order(ByteOrder.nativeOrder());
    }

    /** Null if there are too many. */
    private static native ByteBuffer allocate();

    /** Has the kernel watch the calling thread. Returns null if there are too many. */
    static Position watch(Records records) {
        if (nowhere == null) {
            nowhere = allocate();
        }
        Position position = UNUSED.poll();
        if (position == null) {
            ByteBuffer bytes = allocate();
            if (bytes == null) {
                Session.skip(Wire.SKIP_LIMIT, "the syscalls of some Java threads", "at most 32,768 are watched at once");
                return null;
            }
            position = new Position(bytes);
        }
        position.setTrack(0);
        position.setLevels(0);
        records.announce(position.bytes);
        return position;
    }

    /** The calling thread leaves the JVM but may run on, when its position will be another's. */
    static void unwatch(Records records) {
        records.announce(nowhere);
    }

    /** Once its thread has ended, or tracing has. */
    void release() {
        setTrack(0);
        UNUSED.add(this);
    }

    /** With 0, syscalls are of no interest. */
    void setTrack(int track) {
        bytes.putInt(Wire.POSITION_TRACK, track);
    }

    boolean isOn(int track) {
        return bytes.getInt(Wire.POSITION_TRACK) == track;
    }

    void setLevels(int levels) {
        bytes.putInt(Wire.POSITION_LEVELS, levels);
    }

    void setMuted(int level, int function) {
        bytes.putInt(Wire.POSITION_MUTED + 4 * (level - 1), function);
    }
}
