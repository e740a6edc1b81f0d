package workloads;

/** Is not loaded until its job runs. */
final class Late {
    private static final int FACTOR = Calls.fib(3);

    static int twice(int amount) {
        return FACTOR * amount;
    }
}
