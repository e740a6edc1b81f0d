package messages;

/** All that is done for a job spells its number. */
final class Truth {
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

    static void work(String message) {
        spell(Integer.parseInt(message.split(" ")[0]));
    }
}
