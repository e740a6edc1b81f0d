package java.ajaxtrace;

import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Picks the requests for {@code --one-in}.
 *
 * <p>One with a {@code traceparent} is picked by its trace's id, so every server picks the same.
 */
final class RequestPicker {
    /** Where the last seven digits of the trace's id stand in the header. */
    private static final int DIGITS_FROM = 28;

    private static final int DIGITS_TO = 35;
    private static final int DIGITS_RANGE = 1 << 28;

    private final int oneIn;
    private final AtomicLong requests = new AtomicLong();

    RequestPicker(int oneIn) {
        this.oneIn = oneIn;
    }

    boolean picks(Object traceparent) {
        if (oneIn == 1) {
            return true;
        }
        long number = traceparent == null ? -1 : numberOf(traceparent.toString());
        return (number < 0 ? requests.getAndIncrement() : number) % oneIn == 0;
    }

    /** Negative if it is malformed. */
    private static int numberOf(String traceparent) {
        int number = traceparent.length() < DIGITS_TO ? -1 : 0;
        for (int at = DIGITS_FROM; at < DIGITS_TO && number >= 0; at++) {
            number = number << 4 | Character.digit(traceparent.charAt(at), 16);
        }
        return number;
    }

    /** A header that the next server will pick too. */
    String newTraceparent() {
        long bits = ThreadLocalRandom.current().nextLong();
        long number = bits & (DIGITS_RANGE - 1);
        // ajaxtrace knows its own headers by a span id that is the first half of the trace's.
        String span = id(ThreadLocalRandom.current().nextLong());
        return "00-" + span + id(bits - number % oneIn) + "-" + span + "-01";
    }

    /** Sixteen digits, as the highest bit is set. */
    private static String id(long bits) {
        return Long.toHexString(bits | Long.MIN_VALUE);
    }
}
