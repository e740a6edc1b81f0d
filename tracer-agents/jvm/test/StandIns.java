package java.ajaxtrace;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** What the agent's native methods and its clock are in these tests. xtask puts the calls in. */
public final class StandIns {
    static final class Batch {
        int track;
        int tid;
        int first;
        int records;
        long completeUntil;
        long[] words;
    }

    static long now;
    static Runnable onSend = () -> {};
    static final List<Batch> BATCHES = new ArrayList<>();

    private StandIns() {}

    public static Object call(String method, Object[] arguments) {
        if (method.equals("send")) {
            Batch batch = new Batch();
            batch.track = (int) arguments[0];
            batch.tid = (int) arguments[1];
            batch.first = (int) arguments[2];
            batch.records = (int) arguments[3];
            batch.completeUntil = (long) arguments[4];
            batch.words = Arrays.copyOfRange((long[]) arguments[6], (int) arguments[7], (int) arguments[8]);
            BATCHES.add(batch);
            onSend.run();
        } else if (!method.equals("pause")) {
            throw new AssertionError("the native method " + method + " has no stand-in");
        }
        return null;
    }

    /** The words written since this was last called. */
    static long[] takeWords(Records records) {
        records.flush(now, false);
        long[] words = BATCHES.stream().flatMapToLong(batch -> Arrays.stream(batch.words)).toArray();
        BATCHES.clear();
        return words;
    }

    static List<String> take(Records records) {
        return describe(takeWords(records));
    }

    /** Each record in words, such as {@code enter 7}. */
    static List<String> describe(long[] words) {
        List<String> found = new ArrayList<>();
        for (int at = 0; at < words.length; ) {
            long head = words[at++];
            long tag = head >>> Wire.TIME_BITS + Wire.OPERAND_BITS;
            long operand = (head >>> Wire.TIME_BITS) % (1 << Wire.OPERAND_BITS);
            long low = head & (1L << Wire.TIME_BITS) - 1;
            if (tag == Wire.TAG_COUNTED) {
                found.add("counted " + operand + " level " + low % (1 << Wire.LEVEL_BITS) + ": " + words[at++]
                        + " calls, " + (low >> Wire.LEVEL_BITS) + " threw, " + words[at++] + " ns");
            } else if (tag == Wire.TAG_NOTE) {
                at += (int) operand % (1 << Wire.NOTE_LENGTH_BITS);
                found.add("note");
            } else if (tag == Wire.TAG_HAND_OFF) {
                found.add("hand off " + words[at++]);
            } else if (tag == Wire.TAG_TAKE_UP) {
                found.add("take up " + words[at++]);
            } else if (tag == Wire.TAG_ENTER) {
                found.add("enter " + operand);
            } else {
                found.add(tag == Wire.TAG_RETURN ? "return" : tag == Wire.TAG_THROW ? "throw"
                        : tag == Wire.TAG_LEFT_OPEN ? "left open" : "tag " + tag);
            }
        }
        return found;
    }
}
