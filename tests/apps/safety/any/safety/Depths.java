package safety;

final class Depths {
    private static int depth;

    static int deepest(boolean isMutual) {
        depth = 0;
        try {
            return isMutual ? even(0) : length(0);
        } catch (StackOverflowError e) {
            return depth;
        }
    }

    private static int length(int n) {
        depth++;
        return length(n + 1) + 1;
    }

    private static int even(int n) {
        depth++;
        return odd(n + 1) + 1;
    }

    private static int odd(int n) {
        depth++;
        return even(n + 1) + 1;
    }

    /** The innermost call throws, the next lets that pass, and the third catches it. */
    static int walk(int n) {
        if (n == 0) {
            throw new IllegalStateException();
        }
        try {
            return walk(n - 1) + leaf();
        } catch (IllegalStateException e) {
            if (n == 1) {
                throw e;
            }
            return leaf();
        }
    }

    private static int leaf() {
        return 1;
    }
}
