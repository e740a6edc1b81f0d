package java.ajaxtrace;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** What the kernel copies onto a thread's syscalls: {@code Position}, in {@code batch.rs}. */
final class Position {
    static final int MAX_MUTED_LEVELS = 30;

    private static final int TRACK = 0;
    private static final int LEVELS = 4;

    private final ByteBuffer bytes =
            ByteBuffer.allocateDirect(8 + 4 * MAX_MUTED_LEVELS).order(ByteOrder.nativeOrder());

    /** Has the kernel watch the calling thread. */
    Position(Records records) {
        records.announce(bytes);
    }

    /** With 0, syscalls are of no interest. */
    void setTrack(int track) {
        bytes.putInt(TRACK, track);
    }

    void setLevels(int levels) {
        bytes.putInt(LEVELS, levels);
    }

    void setMuted(int level, int function) {
        bytes.putInt(LEVELS + 4 * level, function);
    }
}
