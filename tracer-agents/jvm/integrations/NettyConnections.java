package java.ajaxtrace;

import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.Map;
import java.util.Queue;

/** The connections that Netty's servers have accepted, and their open requests. */
final class NettyConnections {
    static final String NAME = "requests to Netty";

    /** A thread that has replied may be held up before its last step, while the connection serves others. */
    private static final int MAX_OLD = 4;

    static final class Request {
        final Cause cause;

        /** 0 until its reply has begun. */
        int status;

        Request(Cause cause) {
            this.cause = cause;
        }
    }

    /** It holds no object of the channel's, which would keep that alive. Its handlers may run on several threads. */
    final class Connection {
        private final Ends ends;
        private final boolean isSecure;

        /** In HTTP/1, in the order of their replies. */
        private final Queue<Request> waiting = new ArrayDeque<>(2);

        /** In HTTP/2, by the number of their streams. */
        private final Map<Integer, Request> streams = new HashMap<>();

        /** Requests whose last steps may be still to come. */
        private final Queue<Life> ended = new ArrayDeque<>(2);

        /** Those whose last steps are overdue. */
        private final Queue<Life> old = new ArrayDeque<>(MAX_OLD + 1);

        /** By the name of a handler, the request whose head was the last to leave it, or to reach it. */
        private final Map<Object, Cause> left = new HashMap<>();

        private final Map<Object, Cause> reached = new HashMap<>();

        private Connection(Ends ends, boolean isSecure) {
            this.ends = ends;
            this.isSecure = isSecure;
        }

        void describe(Incoming into) {
            into.ends = ends;
            into.isSecure = isSecure;
        }

        /** The stream is 0 in HTTP/1. */
        synchronized Cause begin(Track track, int stream, Exchanges.Reader reader) throws Exception {
            Cause picked = exchanges.serve(track, null, Clock.now(), reader);
            Request request = new Request(picked != null ? picked : new Cause(0, new Life(null)));
            if (stream == 0) {
                waiting.add(request);
            } else {
                streams.put(stream, request);
            }
            if (stream != 0 && picked != null) {
                Notes.stream(track.records, Clock.now(), picked.token, stream);
            }
            return request.cause;
        }

        /** With 0, the one whose reply is next. May return null. */
        synchronized Request at(int stream) {
            return stream == 0 ? waiting.peek() : streams.get(stream);
        }

        /** After an upgrade to HTTP/2, the reply comes on its first stream. */
        synchronized void upgrade() {
            streams.put(1, waiting.remove());
        }

        synchronized void finish(int stream) {
            Request request = stream == 0 ? waiting.poll() : streams.remove(stream);
            if (request == null) {
                return;
            }
            request.cause.life.end();
            ended.add(request.cause.life);
            while (ended.size() > 1 + streams.size()) {
                ended.element().age();
                old.add(ended.remove());
            }
            while (old.size() > MAX_OLD) {
                old.remove().forget();
            }
            if (request.cause.token != 0) {
                Exchanges.recordEnd(Session.track(), request.cause, request.status);
            }
        }

        synchronized void close() {
            while (!waiting.isEmpty()) {
                finish(0);
            }
            for (Integer stream : streams.keySet().toArray(new Integer[0])) {
                finish(stream);
            }
            old.addAll(ended);
            ended.clear();
            while (!old.isEmpty()) {
                old.remove().forget();
            }
        }

        synchronized void passHead(Object handler, boolean hasReached, Cause request) {
            (hasReached ? reached : left).put(handler, request);
        }

        /** May return null. */
        synchronized Cause lastHead(Object handler, boolean hasReached) {
            return (hasReached ? reached : left).get(handler);
        }
    }

    final Getter channel = new Getter("channel");
    final Getter parent = new Getter("parent");

    private final Exchanges exchanges;
    private final Getter remote = new Getter("remoteAddress");
    private final Getter local = new Getter("localAddress");
    private final Getter pipeline = new Getter("pipeline");
    private final Getter handlers = new Getter("toMap");

    /** By channel, and by {@code Http2Connection}. */
    final Identities<Connection> known = new Identities<>("some " + NAME, Budget.limit() / 16);

    NettyConnections(Exchanges exchanges) {
        this.exchanges = exchanges;
    }

    /** Says what {@link #open} reads. */
    Hook opening(Hook hook, String root) {
        return hook.reads(root + "channel/ChannelHandlerContext", channel)
                .reads(root + "channel/Channel", parent, remote, local, pipeline)
                .reads(root + "channel/ChannelPipeline", handlers);
    }

    Connection open(Object accepted) throws Exception {
        Connection connection = known.get(accepted);
        if (connection == null) {
            boolean isSecure = false;
            for (Object handler : ((Map<?, ?>) handlers.get(pipeline.get(accepted))).values()) {
                isSecure |= handler.getClass().getName().contains("SslHandler");
            }
            connection = new Connection(Ends.of(remote.get(accepted), local.get(accepted)), isSecure);
            known.put(accepted, connection);
        }
        return connection;
    }

    /** For a request that has just begun. May return null. */
    static Path bind(Track track, Cause request) {
        return request.token == 0 ? track.takeUp(request) : track.bind(request);
    }
}
