package io.netty;

/** Netty lies beneath this main class's package, as a shaded copy would, so it counts as the application. */
public final class Shaded {
    public static void main(String[] arguments) throws Exception {
        evidence.Shared.serve();
    }
}
