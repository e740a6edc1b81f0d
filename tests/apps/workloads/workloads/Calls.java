package workloads;

import java.io.File;

final class Calls {
    private static final File MISSING = new File("/nonexistent/rare");

    static long add(long sum, int amount) {
        return sum + amount;
    }

    static int fib(int n) {
        return n < 2 ? n : fib(n - 1) + fib(n - 2);
    }

    static int outer(int millis) throws InterruptedException {
        return fib(5) + sleep(millis) + sleep(1);
    }

    static int sleep(int millis) throws InterruptedException {
        Thread.sleep(millis);
        return millis;
    }

    static int down(int depth) {
        return depth == 1 ? 1 : 1 + down(depth - 1);
    }

    static int mostlyTiny(boolean looks, boolean strays) {
        return look(looks) + (strays ? fib(1) : 0);
    }

    static int seldom(int quiet, int busy, boolean strays) {
        int sum = 0;
        for (int i = 0; i < quiet + busy; i++) {
            sum += maybe(i >= quiet, strays);
        }
        return sum;
    }

    static int maybe(boolean calls, boolean strays) {
        return calls ? mostlyTiny(strays, strays) : 0;
    }

    static int look(boolean really) {
        return really && MISSING.exists() ? 1 : 0;
    }

    static int guard() {
        try {
            return fail();
        } catch (IllegalStateException expected) {
            return 1;
        }
    }

    private static int fail() {
        throw new IllegalStateException();
    }
}
