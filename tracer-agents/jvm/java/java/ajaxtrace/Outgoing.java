package java.ajaxtrace;

import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;

/**
 * Reports each attempt at a request that the JVM makes.
 *
 * <p>An attempt's steps happen on any thread, so they share one buffer, which keeps them in order.
 */
final class Outgoing {
    static final String TRACEPARENT = "traceparent";
    static final String TRACESTATE = "tracestate";

    /** What is quicker found its bytes in a buffer, or its connection in a pool. */
    static final long MIN_WAIT_NANOS = 50_000;

    final Records records;
    private final List<String> propagated;
    private final Lottery lottery;

    /** The origins are those of {@code --propagate}, with spaces between. */
    Outgoing(Records records, String origins, Lottery lottery) {
        this.records = records;
        this.lottery = lottery;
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
            track.records.note(new Note("blocks", 0).encode(), Clock.now());
        }
        return root;
    }

    /** The same, told afterwards, for what is too frequent to be told each time. The track may be null. */
    static void blockedSince(Track track, long start) {
        if (track != null && track.live && track.top != null && Clock.now() - start >= MIN_WAIT_NANOS) {
            track.records.note(new Note("blocks", 0).encode(), start);
            // Any record ends the wait.
            track.takeUp(0).exit(null, false);
        }
    }

    private void report(Note note) {
        report(note, 0);
    }

    /** A time of 0 is now. */
    private void report(Note note, long time) {
        byte[] json = note.encode();
        synchronized (records) {
            records.note(json, time == 0 ? Clock.now() : time);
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

        /** The start is 0 for now, or else when the request began to wait for its connection. */
        Attempt(long cause, boolean blocks, long start, String method, String origin, String target, String header) {
            isTraceparentNew = header == null && propagated.contains(origin);
            traceparent = isTraceparentNew ? lottery.newTraceparent() : header;
            Note sent = new Note("sent", id)
                    .with("cause", Math.max(cause, 0))
                    .withText("method", method, Incoming.MAX_FIELD)
                    .withText("origin", origin, Incoming.MAX_FIELD)
                    .withText("target", target.startsWith("/") ? target : "/" + target, Incoming.MAX_TARGET);
            synchronized (records) {
                // A call cannot start before the record ahead of it in a batch.
                if (start != 0) {
                    records.flush(0, false);
                }
                report(sent, start);
            }
            if (blocks) {
                report(new Note("blocks", id));
            }
        }

        /** Before any of the request is written. */
        void connected(Socket socket) {
            Note note = new Note("connected", id).with("unsent", true);
            Object client = socket == null ? null : socket.getLocalSocketAddress();
            Object server = socket == null ? null : socket.getRemoteSocketAddress();
            if (isResolved(client) && isResolved(server)) {
                note.with("socket", "[" + end(client) + "," + end(server) + "]");
            }
            report(note.withText(TRACEPARENT, traceparent, Incoming.MAX_FIELD));
            Note context = Note.context(id, false, traceparent, state);
            if (context != null) {
                report(context);
            }
        }

        /** Returns whether that was the reply, and not an interim one. */
        boolean answered(int status) {
            if ((status >= 200 || status == 101) && status < 1000) {
                isAnswered = true;
                report(new Note("answered", id).with("status", status));
            }
            return isAnswered;
        }

        void completed(boolean failed) {
            completed(failed, 0);
        }

        /** A time of 0 is now. */
        void completed(boolean failed, long time) {
            report(new Note("completed", id).with("failed", failed || !isAnswered), time);
        }
    }

    private static boolean isResolved(Object address) {
        return address instanceof InetSocketAddress && !((InetSocketAddress) address).isUnresolved();
    }

    private static String end(Object address) {
        InetSocketAddress end = (InetSocketAddress) address;
        return Note.quoted(end.getAddress().getHostAddress(), Incoming.MAX_FIELD) + "," + end.getPort();
    }
}
