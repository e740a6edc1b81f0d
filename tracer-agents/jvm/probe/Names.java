package java.ajaxtrace;

/** Functions for what is no traced method: a wait, a framework's step, or the line of a throw. */
final class Names {
    private Names() {}

    /** Each returns 0 if tracing is over. Null is left out. */
    private static native int function(int kind, String name, String detail, String file, int line);

    /** Telling ajaxtrace takes a syscall, which is not the application's. */
    private static int define(int kind, String name, String detail, String file, int line) {
        Track track = Session.existingTrack();
        Position position = track == null || track.top == null ? null : track.position;
        if (position != null) {
            position.setTrack(0);
        }
        try {
            return function(kind, name, detail, file, line);
        } finally {
            if (position != null) {
                position.setTrack(track.records.track);
            }
        }
    }

    static int ofWait(String name, String what) {
        return define(Wire.KIND_WAIT, name, what, null, 0);
    }

    static int ofStep(String name) {
        return define(Wire.KIND_LIB, name, null, null, 0);
    }

    static int ofLine(StackTraceElement frame) {
        return define(Wire.KIND_JAVA, "throw", null, frame.getFileName(), frame.getLineNumber());
    }
}
