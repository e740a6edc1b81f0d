package stacks;

import java.util.concurrent.atomic.LongAdder;

/** Each request has a job's number in a header, and all that is done for it spells that number. */
final class Truth {
    static final LongAdder BEGUN = new LongAdder();

    static void zero() {}

    static void one() {}

    static void spell(int number) {
        for (; number > 0; number >>= 1) {
            if (number % 2 == 0) {
                zero();
            } else {
                one();
            }
        }
    }

    /** As a handler begins. */
    static int first(String header) {
        BEGUN.increment();
        int job = Integer.parseInt(header);
        spell(job);
        return job;
    }

    /** After the hand-off or the request that a way is named for. */
    static String work(int job) {
        spell(job);
        return "ok";
    }

    /** In the server that such a request goes to. */
    static String back(String header) {
        spell(Integer.parseInt(header));
        return "ok";
    }

    /** Once the reply has been written. */
    static void last(String header) {
        spell(Integer.parseInt(header));
    }
}
