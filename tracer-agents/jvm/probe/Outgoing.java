package java.ajaxtrace;

import java.net.Socket;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;

/**
 * Reports each attempt at a request that the JVM makes.
 *
 * <p>An attempt's steps happen on any thread, and each goes into that thread's own batch. ajaxtrace
 * puts them in order.
 */
final class Outgoing {
    static final String TRACEPARENT = "traceparent";
    static final String TRACESTATE = "tracestate";

    /** What is quicker found its bytes in a buffer, or its connection in a pool. */
    static final long MIN_WAIT_NANOS = 50_000;

    private final List<String> propagated;
    private final RequestPicker picker;

    /** The origins are those of {@code --propagate}, with spaces between. */
    Outgoing(String origins, RequestPicker picker) {
        this.picker = picker;
        propagated = Arrays.asList(origins.split(" "));
    }

    static String origin(String scheme, String host, int port) {
        String name = (scheme + "://" + host).toLowerCase(Locale.ROOT);
        return port < 0 || port == (name.startsWith("https:") ? 443 : 80) ? name : name + ":" + port;
    }

    /** The thread does nothing but wait for a reply, until the root that this returns ends. */
    static Path block(Track track) {
        Path root = Tasks.takeUp(track, 0);
        if (root != null) {
            Notes.blocks(track.records, Clock.now(), 0);
        }
        return root;
    }

    /** The same, told afterwards, for what is too frequent to be told each time. The track may be null. */
    static void blockedSince(Track track, long start) {
        if (track != null && track.live && track.top != null && Clock.now() - start >= MIN_WAIT_NANOS) {
            Notes.blocks(track.records, start, 0);
            // Any record ends the wait.
            track.takeUp(0).exit(null, false);
        }
    }

    /** The calling thread's, or null once tracing is over or there is no room for more. */
    private static Records records() {
        try {
            Track track = Session.track();
            return track == null ? null : track.records;
        } catch (RuntimeException spent) {
            return null;
        }
    }

    final class Attempt {
        private final long id = Session.nextToken();

        /** The request's own header, or a new one that the client must be given. */
        final String traceparent;

        final boolean isTraceparentNew;

        /** The {@code tracestate} that goes with the request's own header. */
        volatile String state;

        private volatile boolean isAnswered;

        /** When the latest step happened. */
        private volatile long latest;

        /** The start is 0 for now, or else when the request began to wait for its connection. */
        Attempt(long cause, boolean blocks, long start, String method, String origin, String target, String header) {
            isTraceparentNew = header == null && propagated.contains(origin);
            traceparent = isTraceparentNew ? picker.newTraceparent() : header;
            Records records = records();
            if (records != null) {
                long now = Clock.now();
                long ago = now - stepAt(start == 0 ? now : Math.min(start, now));
                String path = target.startsWith("/") ? target : "/" + target;
                Notes.sent(records, now, id, Math.max(cause, 0), Wire.PROTOCOL_HTTP, blocks, ago, method, origin, path);
            }
        }

        /** Steps are put in order by their times, and {@link Clock} may stand still or step back a little. */
        private long stepAt(long time) {
            return latest = Math.max(time, latest + 1);
        }

        /** Before any of the request is written. */
        void connected(Socket socket) {
            Ends ends = socket == null ? null : Ends.of(socket.getLocalSocketAddress(), socket.getRemoteSocketAddress());
            Records records = records();
            if (records != null) {
                Notes.connected(records, stepAt(Clock.now()), id, true, ends, traceparent, state);
            }
        }

        /** Returns whether that was the reply, and not an interim one. */
        boolean answered(int status) {
            if ((status < 200 && status != 101) || status >= 1000) {
                return false;
            }
            isAnswered = true;
            Records records = records();
            if (records != null) {
                Notes.answered(records, stepAt(Clock.now()), id, status);
            }
            return true;
        }

        void completed(boolean failed) {
            completed(failed, 0);
        }

        /** A time of 0 is now. */
        void completed(boolean failed, long time) {
            Records records = records();
            if (records != null) {
                long now = Clock.now();
                long end = stepAt(time == 0 ? now : time);
                Notes.completed(records, Math.max(now, end), id, failed || !isAnswered, Math.max(now - end, 0));
            }
        }
    }
}
