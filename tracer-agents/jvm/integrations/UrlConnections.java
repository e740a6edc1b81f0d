package java.ajaxtrace;

import java.net.HttpURLConnection;
import java.net.Socket;
import java.net.URL;
import java.util.List;

/** Requests by {@code HttpURLConnection}. */
@Integration
final class UrlConnections {
    private static final String SUBJECT = "requests by HttpURLConnection";
    private static final String CLIENT = "sun/net/www/http/HttpClient";
    private static final String CONNECTION = "sun/net/www/protocol/http/HttpURLConnection";
    private static final String STREAM = CONNECTION + "$HttpInputStream";
    private static final String HEAD = "sun/net/www/MessageHeader";

    /** A connection that is first used later than this was opened ahead, and not for the request. */
    private static final long MAX_NANOS_AFTER_CONNECT = 1_000_000_000;

    private static final class Connect {
        final int track;
        final long cause;
        final long start;
        final long end;

        Connect(Track track, long cause, long start, long end) {
            this.cause = cause;
            this.track = track.records.track;
            this.start = start;
            this.end = end;
        }
    }

    private final Outgoing outgoing;
    private final Bodies bodies;

    /** By the JDK's object for a connection. */
    private final Identities<Outgoing.Attempt> attempts = new Identities<>("some " + SUBJECT);

    private final Identities<Connect> connects = new Identities<>("the starts of some " + SUBJECT);

    private final Getter clientOf = new Getter("http");
    private final Getter isConnected = new Getter("connected");
    private final Getter url = new Getter("url");
    private final Getter socket = new Getter("serverSocket");
    private final Getter key = new Getter("getKey").taking(int.class);
    private final Getter value = new Getter("getValue").taking(int.class);
    private final Getter findValue = new Getter("findValue").taking(String.class);
    private final Getter set = new Getter("set").taking(String.class, String.class);
    private final Getter remove = new Getter("remove").taking(String.class);
    private final Getter input = new Getter("serverInput");
    private final Getter inner = new Getter("in");

    UrlConnections(Integrations all) {
        outgoing = all.outgoing;
        bodies = all.bodies(SUBJECT);
        List<Hook> hooks = all.partOfJdk(CONNECTION, SUBJECT).newVariant();
        hooks.add(new Hook.Passive(SUBJECT, CONNECTION, "connect", "()") {
            @Override
            Scope enter(Track track, Object connection, Object first, Object second) throws Exception {
                boolean isNew = track != null && track.top != null && !(Boolean) isConnected.get(connection);
                return isNew ? connecting(track, (HttpURLConnection) connection) : null;
            }
        }.also("sun/net/www/protocol/https/AbstractDelegateHttpsURLConnection", "connect", "()").reads(CONNECTION, clientOf, isConnected));
        String withBody = "(L" + HEAD + ";Lsun/net/www/http/PosterOutputStream;)";
        hooks.add(new Hook.Passive(SUBJECT, CLIENT, "writeRequests", withBody) {
            @Override
            Scope enter(Track track, Object client, Object head, Object body) throws Exception {
                release(client);
                return track == null || track.top == null ? null : begin(track, client, head);
            }
        }.reads(CLIENT, url, socket).reads(HEAD, key, value, findValue, set, remove));
        hooks.add(new Hook.Passive(SUBJECT, CLIENT, "parseHTTPHeader", "(L" + HEAD + ";") {
            @Override
            Scope enter(Track track, Object client, Object head, Object connection) {
                return attempts.get(client) == null ? null : awaiting(Outgoing.block(track), client, head);
            }
        });
        hooks.add(new Hook.Passive(SUBJECT, CLIENT, "closeServer", "()") {
            @Override
            Scope enter(Track track, Object client, Object first, Object second) {
                release(client);
                return null;
            }
        }.also(CLIENT, "finished", "()"));
        hooks.add(new Hook.Passive(SUBJECT, STREAM, "read", "([BII)") {
            @Override
            Scope enter(Track track, Object stream, Object first, Object second) throws Exception {
                return bodies.reading(track, inner.get(stream));
            }
        }.reads(STREAM, inner).reads(CLIENT, input));
        hooks.add(new Hook.Passive(SUBJECT, STREAM, "close", "()") {
            @Override
            Scope enter(Track track, Object stream, Object first, Object second) throws Exception {
                bodies.release(inner.get(stream));
                return null;
            }
        });
        // This stream closes itself at the last byte of a body of known length.
        hooks.add(new Hook.Passive(SUBJECT, "sun/net/www/MeteredStream", "close", "()") {
            @Override
            Scope enter(Track track, Object stream, Object first, Object second) {
                bodies.release(stream);
                return null;
            }
        });
    }

    /** A connection is no request until something is written, unless it fails. */
    private Hook.Scope connecting(final Track track, final HttpURLConnection connection) {
        // A cause must be named before the call that it causes starts.
        final long cause = track.handOff();
        final long start = Clock.now();
        return new Hook.Scope() {
            @Override
            public void exit(Object result, boolean threw) throws Exception {
                long end = Clock.now();
                if (threw && track.live) {
                    URL address = connection.getURL();
                    String method = connection.getRequestMethod();
                    Outgoing.blockedSince(track, start);
                    outgoing.new Attempt(cause, true, start, method, origin(address), address.getFile(), null)
                            .completed(true);
                } else if (end - start >= Outgoing.MIN_WAIT_NANOS && clientOf.get(connection) != null) {
                    connects.put(clientOf.get(connection), new Connect(track, cause, start, end));
                }
            }
        };
    }

    /** The wait for its connection that a request has behind it, or null. */
    private Connect takeConnect(Track track, Object client) {
        Connect connect = connects.remove(client);
        long since = connect == null ? 0 : Clock.now() - connect.end;
        if (connect == null || connect.track != track.records.track || since > MAX_NANOS_AFTER_CONNECT) {
            return null;
        }
        // Otherwise the caller has done work of its own since, such as making the body.
        if (since < (connect.end - connect.start) / 10) {
            Outgoing.blockedSince(track, connect.start);
        }
        return connect;
    }

    private static String origin(URL address) {
        return Outgoing.origin(address.getProtocol(), address.getHost(), address.getPort());
    }

    /** The connection is done with its request, whether that was answered or not. */
    private void release(Object client) {
        Outgoing.Attempt attempt = attempts.remove(client);
        if (attempt != null) {
            attempt.completed(true);
        }
        bodies.release(client);
    }

    private Hook.Scope begin(Track track, Object client, final Object head) throws Exception {
        String method = String.valueOf(key.get(head, 0)).split(" ", 2)[0];
        if (method.equals("CONNECT")) {
            return null;
        }
        URL address = (URL) url.get(client);
        String header = (String) findValue.get(head, Outgoing.TRACEPARENT);
        Connect connect = takeConnect(track, client);
        long cause = connect == null ? track.handOff() : connect.cause;
        long start = connect == null ? 0 : connect.start;
        Outgoing.Attempt attempt =
                outgoing.new Attempt(cause, true, start, method, origin(address), address.getFile(), header);
        attempts.put(client, attempt);
        attempt.state = header == null ? null : (String) findValue.get(head, Outgoing.TRACESTATE);
        attempt.connected((Socket) socket.get(client));
        if (!attempt.isTraceparentNew) {
            return null;
        }
        set.get(head, Outgoing.TRACEPARENT, attempt.traceparent);
        // A retry or a redirect sends the same head again, perhaps to another origin.
        return new Hook.Scope() {
            @Override
            public void exit(Object result, boolean threw) throws Exception {
                remove.get(head, Outgoing.TRACEPARENT);
            }
        };
    }

    private Hook.Scope awaiting(final Path waiting, final Object client, final Object head) {
        return new Hook.Scope() {
            @Override
            public void exit(Object result, boolean threw) throws Exception {
                try {
                    Outgoing.Attempt attempt = attempts.get(client);
                    // After a failure the JDK closes the connection, unless it only waited for a 100.
                    if (attempt != null && !threw && attempt.answered(status(head))) {
                        attempts.remove(client);
                        bodies.await(attempt, client, input.get(client));
                    }
                } finally {
                    if (waiting != null) {
                        waiting.exit(result, threw);
                    }
                }
            }
        };
    }

    /** From a line such as {@code HTTP/1.1 200 OK}, or else 0. */
    private int status(Object head) throws Exception {
        String[] words = String.valueOf(value.get(head, 0)).split(" ", 3);
        try {
            return words.length < 2 ? 0 : Integer.parseInt(words[1]);
        } catch (NumberFormatException e) {
            return 0;
        }
    }
}
