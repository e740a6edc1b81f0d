package java.ajaxtrace;

import java.lang.ref.WeakReference;

/** Tells an exception's class, and the innermost line of the application in its stack trace. */
final class Throws extends WeakReference<Throwable> {
    /** Stack traces may take one part in so many of a CPU, after a start at full speed. */
    private static final int SHARE = 50;

    private static final long START_NANOS = 5_000_000_000L;

    /** When the time that they have taken is made up for. Threads that race may take a little more. */
    private static long paidUntil;

    private final int site;
    private final String message;

    /** One stands for the last exception of a thread, which leaves many calls. */
    private Throws(Throwable thrown, boolean hasMessage) {
        super(thrown);
        // With no stack or no heap left, the JDK's code could fail in a way that lasts.
        site = thrown instanceof VirtualMachineError ? 0 : siteOf(thrown);
        message = hasMessage ? message(thrown) : null;
    }

    /** These two read what {@code Throwable} keeps. Its methods may be the application's. */
    private static native StackTraceElement[] trace(Throwable thrown);

    private static native String message(Throwable thrown);

    /** Has the JDK initialise its classes for stack traces, on a thread with stack to spare. */
    static void prepare() {
        trace(new Throwable());
        paidUntil = System.nanoTime() - START_NANOS;
    }

    private static int siteOf(Throwable thrown) {
        long start = System.nanoTime();
        if (start - paidUntil < 0) {
            Session.skip(Wire.SKIP_LIMIT, "the lines of some exceptions", "so many were thrown that finding them all would have slowed it");
            return 0;
        }
        StackTraceElement[] frames = trace(thrown);
        StackTraceElement found = frames == null || frames.length == 0 ? null : frames[0];
        for (int at = 0; found != null && at < frames.length; at++) {
            if (!frames[at].getClassName().startsWith("java.") && Authors.isTraced(frames[at].getClassName())) {
                found = frames[at];
                break;
            }
        }
        paidUntil = Math.max(paidUntil, start - START_NANOS) + SHARE * (System.nanoTime() - start);
        return found == null || found.getFileName() == null ? 0 : Names.ofLine(found);
    }

    /** Before a call ends by it. A muted call's is only counted. */
    static void leaves(Path call, Throwable thrown) {
        try {
            Track track = call.track;
            if (track.live && call.function >= 0 && (track.top == call || track.unwindTo(call)) && call.level == 0) {
                tell(track, 0, thrown);
            }
        } catch (RuntimeException | VirtualMachineError e) {
            // The call must still end.
        }
    }

    /** With the token of a served request, or with 0 for the innermost call. */
    static void tell(Track track, long request, Throwable thrown) {
        if (track.thrown == null || track.thrown.get() != thrown) {
            track.thrown = new Throws(thrown, Values.areWanted(track));
        }
        Notes.raised(track.records, Clock.now(), request, track.thrown.site, thrown.getClass().getName(), track.thrown.message);
    }
}
