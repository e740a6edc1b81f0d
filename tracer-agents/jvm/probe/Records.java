package java.ajaxtrace;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.atomic.AtomicIntegerFieldUpdater;
import java.util.concurrent.atomic.AtomicLongFieldUpdater;

/**
 * One thread's batch. {@link Notes} writes the records that have fields.
 *
 * <p>The thread appends without a lock. The agent's own thread sends what has been published, so
 * that a quiet or hung thread's records arrive too.
 *
 * <p>Sending takes no monitor. A virtual thread that waited for one would leave its carrier, whose
 * own hook would then wait behind it for good.
 */
final class Records {
    private static final int MIN_WORDS = 24;
    private static final int FIRST_WORDS = 128;
    private static final int LENGTH_BYTES = 2;
    private static final int MAX_BYTES_A_CHAR = 3;

    private static final AtomicLongFieldUpdater<Records> PUBLISHED =
            AtomicLongFieldUpdater.newUpdater(Records.class, "published");
    private static final AtomicIntegerFieldUpdater<Records> SENDING =
            AtomicIntegerFieldUpdater.newUpdater(Records.class, "sending");

    static final long[] NO_WORDS = {};

    /** The track that is used to measure the probes' cost. Its records go nowhere. */
    static final int CALIBRATION = -1;

    final int track;
    final int tid;

    /** Starts small, as a virtual thread may live for one short request. */
    private long[] words;

    /** The length that the budget allows. A longer record has a buffer only until it is sent. */
    private int granted = MIN_WORDS;

    /** 1 while a thread is sending, which it does without waiting for anything. */
    private volatile int sending;

    /** Records ever written in the high half, and words now in use in the low half. */
    private volatile long published;

    /** The owner's copy of that, which the compiler may keep in a register. */
    private long written;

    /** What {@link #published} was at the last batch. */
    private long sent;

    Records(int track, int tid) {
        this.track = track;
        this.tid = tid;
        grow(FIRST_WORDS);
        words = new long[granted];
    }

    /** Fires the USDT probe. A position asks the kernel to watch the calling thread's syscalls. */
    static native void send(
            int track,
            int tid,
            int firstRecord,
            int records,
            long completeUntil,
            ByteBuffer position,
            long[] words,
            int from,
            int to);

    static native int currentTid();

    private static native void pause();

    void enter(int function, long time) {
        int at = reserve(1);
        words[at] = head(Wire.TAG_ENTER, function, time);
        publish(1);
    }

    void exit(int how, long time) {
        int at = reserve(1);
        words[at] = head(how, 0, time);
        publish(1);
    }

    void counted(int function, int level, long count, int thrown, long nanos) {
        int at = reserve(3);
        words[at] = head(Wire.TAG_COUNTED, function, (long) thrown << Wire.LEVEL_BITS | level);
        words[at + 1] = count;
        words[at + 2] = nanos;
        publish(3);
    }

    /** The most words that a text takes, besides its first. Null is empty. */
    static int moreWords(String text, int limit) {
        return text == null ? 0 : (LENGTH_BYTES + MAX_BYTES_A_CHAR * Math.min(text.length(), limit)) / 8;
    }

    static int moreWords(Ends ends) {
        return ends == null ? 0 : 2 + moreWords(ends.client, Wire.MAX_ADDRESS) + moreWords(ends.server, Wire.MAX_ADDRESS);
    }

    /** Returns where the first field goes. Each {@code put} returns where the next does. */
    int beginNote(int most) {
        return reserve(1 + most) + 1;
    }

    void endNote(int kind, int end, long time) {
        int start = (int) written;
        words[start] = head(Wire.TAG_NOTE, kind << Wire.NOTE_LENGTH_BITS | end - start - 1, time);
        publish(end - start);
        if (words.length > granted) {
            makeRoom(0);
        }
    }

    int put(int at, long number) {
        words[at] = number;
        return at + 1;
    }

    int put(int at, Ends ends) {
        if (ends == null) {
            return put(at, 0);
        }
        int client = put(at, (long) ends.clientPort << 16 | ends.serverPort);
        return put(put(client, ends.client, Wire.MAX_ADDRESS), ends.server, Wire.MAX_ADDRESS);
    }

    /** Nearly all text is ASCII, which needs no copy. */
    int put(int start, String text, int limit) {
        int length = text == null ? 0 : Math.min(text.length(), limit);
        int at = start;
        long word = length;
        int shift = 8 * LENGTH_BYTES;
        int seen = 0;
        for (int i = 0; i < length; i++) {
            if (shift == Long.SIZE) {
                words[at++] = word;
                word = 0;
                shift = 0;
            }
            long c = text.charAt(i);
            seen |= (int) c;
            word |= c << shift;
            shift += 8;
        }
        words[at] = word;
        return seen < 0x80 ? at + 1 : putEncoded(text.substring(0, length).getBytes(StandardCharsets.UTF_8), start);
    }

    private int putEncoded(byte[] text, int at) {
        int length = (LENGTH_BYTES + text.length + 7) / 8;
        ByteBuffer field = ByteBuffer.allocate(8 * length).order(ByteOrder.LITTLE_ENDIAN);
        field.putShort((short) text.length).put(text);
        for (int i = 0; i < length; i++) {
            words[at + i] = field.getLong(8 * i);
        }
        return at + length;
    }

    void handOff(long token, long time) {
        withToken(head(Wire.TAG_HAND_OFF, 0, time), token);
    }

    void takeUp(long cause, long time) {
        withToken(head(Wire.TAG_TAKE_UP, 0, time), cause);
    }

    void bind(long request, long time) {
        withToken(head(Wire.TAG_BIND, 0, time), request);
    }

    void suspend(long token, long time) {
        withToken(head(Wire.TAG_SUSPEND, 0, time), token);
    }

    void resume(int function, long token, long time) {
        withToken(head(Wire.TAG_RESUME, function, time), token);
    }

    private void withToken(long head, long token) {
        int at = reserve(2);
        words[at] = head;
        words[at + 1] = token;
        publish(2);
    }

    private static long head(int tag, int operand, long time) {
        return ((long) tag << Wire.OPERAND_BITS | operand) << Wire.TIME_BITS | time & (1L << Wire.TIME_BITS) - 1;
    }

    private int reserve(int length) {
        int used = (int) written;
        return used + length <= words.length ? used : makeRoom(length);
    }

    private void publish(int length) {
        long next = written + (1L << 32) + length;
        PUBLISHED.lazySet(this, next);
        written = next;
    }

    private void grow(int length) {
        if (length > granted && Budget.BUFFERS.take(8L * (length - granted))) {
            granted = length;
        }
    }

    private void beginSending() {
        while (!SENDING.compareAndSet(this, 0, 1)) {
            pause();
        }
    }

    private int makeRoom(int length) {
        beginSending();
        try {
            // The record about to be written already has its time, so nothing is complete yet.
            sendNew(0, false);
            grow(Math.min(Wire.MAX_WORDS, 4 * granted));
            int size = Math.min(Wire.MAX_WORDS, Math.max(length, granted));
            if (words.length != size) {
                words = new long[size];
            }
            sent &= -1L << 32;
            published = sent;
            written = sent;
            return 0;
        } finally {
            sending = 0;
        }
    }

    /** Sends what is new. The caller must have read the time before this reads the buffer. */
    void flush(long completeUntil, boolean evenIfEmpty) {
        beginSending();
        try {
            sendNew(completeUntil, evenIfEmpty);
        } finally {
            sending = 0;
        }
    }

    /** After the last flush. A thread's local goes on holding its track. */
    void release() {
        words = NO_WORDS;
        Budget.BUFFERS.give(8L * (granted - MIN_WORDS));
        granted = MIN_WORDS;
    }

    private void sendNew(long completeUntil, boolean evenIfEmpty) {
        long upTo = published;
        if ((upTo != sent || evenIfEmpty) && track != CALIBRATION) {
            int first = (int) (sent >>> 32);
            int records = (int) (upTo >>> 32) - first;
            send(track, tid, first, records, completeUntil, null, words, (int) sent, (int) upTo);
        }
        sent = upTo;
    }

    /** Tells the kernel where the calling thread keeps its position. */
    void announce(ByteBuffer position) {
        beginSending();
        try {
            send(track, tid, (int) (sent >>> 32), 0, 0, position, words, 0, 0);
        } finally {
            sending = 0;
        }
    }
}
