package java.ajaxtrace;

import java.net.InetSocketAddress;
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
        boolean isBareIpv6 = host.indexOf(':') >= 0 && !host.startsWith("[");
        String name = (scheme + "://" + (isBareIpv6 ? "[" + host + "]" : host)).toLowerCase(Locale.ROOT);
        return port < 0 || port == (name.startsWith("https:") ? 443 : 80) ? name : name + ":" + port;
    }

    /** A request that goes through a proxy has its whole URL for a target. */
    private static String pathOf(String target) {
        if (target.startsWith("http://") || target.startsWith("https://")) {
            return pathOf(target.replaceFirst("^https?://[^/?]*", ""));
        }
        return target.startsWith("/") ? target : "/" + target;
    }

    private static String redisOrigin(Object address) {
        InetSocketAddress server = address instanceof InetSocketAddress ? (InetSocketAddress) address : null;
        return server == null ? "redis:" : origin("redis", server.getHostString(), server.getPort());
    }

    /** The thread does nothing but wait for a reply, until the root that this returns ends. */
    static Path block(Track track) {
        Path root = Tasks.takeUp(track, Cause.NOBODY);
        if (root != null) {
            Notes.blocks(track.records, Clock.now(), 0);
        }
        return root;
    }

    /** A hook on a method in which a thread only waits for a connection or a reply. */
    static Hook waiting(String subject, String owner, String method) {
        return new Hook.Passive(subject, owner, method, "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                return block(track);
            }
        };
    }

    /** Whether a request that the thread makes now, and waits for, keeps its caller waiting. Only within a flow. */
    static boolean blocksCaller(Track track) {
        return track.top.function != Path.TASK;
    }

    /** As {@link #block}, but told afterwards, for what is too frequent to be told each time. The track may be null. */
    static void blockedSince(Track track, long start) {
        if (track != null && track.live && track.top != null && Clock.now() - start >= MIN_WAIT_NANOS) {
            Notes.blocks(track.records, start, 0);
            // Any record ends the wait.
            track.takeUp(Cause.NOBODY).exit(null, false);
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
            this(Wire.PROTOCOL_HTTP, cause, blocks, start, method, origin, pathOf(target), header);
        }

        /** A command to a cache, at an address that may be null. It has no steps but its end. */
        Attempt(long cause, boolean blocks, long start, String command, Object address) {
            this(Wire.PROTOCOL_CACHE, cause, blocks, start, command, redisOrigin(address), "", null);
        }

        Attempt(int protocol, long cause, boolean blocks, long start, String method, String origin, String target, String header) {
            isAnswered = protocol != Wire.PROTOCOL_HTTP;
            isTraceparentNew = header == null && propagated.contains(origin);
            traceparent = isTraceparentNew ? picker.newTraceparent() : header;
            Records records = records();
            if (records != null) {
                long now = Clock.now();
                long ago = now - stepAt(start == 0 ? now : Math.min(start, now));
                Notes.sent(records, now, id, Math.max(cause, 0), protocol, blocks, ago, method, origin, target);
            }
        }

        /** Steps are put in order by their times, and {@link Clock} may stand still or step back a little. */
        private long stepAt(long time) {
            return latest = Math.max(time, latest + 1);
        }

        /** Before any of the request is written. */
        void connected(Socket socket) {
            connected(socket == null ? null : Ends.of(socket.getLocalSocketAddress(), socket.getRemoteSocketAddress()));
        }

        /** The same. They are null if they are unknown. */
        void connected(Ends ends) {
            Records records = records();
            if (records != null) {
                Notes.connected(records, stepAt(Clock.now()), id, true, ends, traceparent, state);
            }
        }

        /** In HTTP/2, before the reply. A message has its place in its queue for a number. */
        void hasStream(int number) {
            Records records = records();
            if (records != null) {
                Notes.stream(records, stepAt(Clock.now()), id, number);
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
