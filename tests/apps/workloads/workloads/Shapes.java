package workloads;

import java.util.function.IntUnaryOperator;

/** Code of the shapes that a rewriter could get wrong. The result tells if any behaves otherwise. */
final class Shapes {
    static class Base {
        Base(int size) {
            if (size < 0) {
                throw new IllegalArgumentException("negative");
            }
        }
    }

    static final class Derived extends Base implements Comparable<Derived> {
        Derived(int size) {
            super(size == 0 ? fail() : new StringBuilder(size > 1 ? "ab" : "a").length() * size);
        }

        @Override
        public int compareTo(Derived other) {
            return 7;
        }
    }

    static String all() {
        StringBuilder result = new StringBuilder();
        for (int size = -1; size <= 1; size++) {
            try {
                Comparable<Derived> made = new Derived(size);
                result.append(made.compareTo(null));
            } catch (RuntimeException e) {
                result.append(e.getMessage()).append(e.getStackTrace()[0].getLineNumber());
            }
            afterConstructor();
        }
        IntUnaryOperator triple = n -> 3 * n;
        result.append(triple.applyAsInt(5)).append(guard()).append(countDown(3));
        for (int key : new int[] {0, 1, 2, 1000, -5}) {
            result.append(choose(key, 1L << 40, 0.5));
        }
        return result.append(same(1)).append(same("one")).toString();
    }

    static void afterConstructor() {}

    static int fail() {
        throw new IllegalStateException("expected");
    }

    static int relay() {
        synchronized (Shapes.class) {
            try {
                return fail();
            } finally {
                same(0);
            }
        }
    }

    static int guard() {
        try {
            return relay();
        } catch (IllegalStateException e) {
            return -1;
        }
    }

    static int countDown(int n) {
        while (n > 0) {
            n--;
        }
        return n;
    }

    static double choose(int key, long wide, double half) {
        switch (key) {
            case 0:
                return wide;
            case 1:
                return half;
            case 2:
                return wide * half;
            default:
                break;
        }
        switch (key) {
            case 1000:
                return 1;
            case -5:
                return 2;
            default:
                return 3;
        }
    }

    static int same(int value) {
        return value;
    }

    static String same(String value) {
        return value;
    }
}
