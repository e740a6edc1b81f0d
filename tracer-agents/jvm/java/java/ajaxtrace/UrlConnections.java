package java.ajaxtrace;

import java.net.HttpURLConnection;
import java.net.Socket;
import java.net.URL;
import java.util.List;

/** Requests by {@code HttpURLConnection}, until the reply's headers. {@link Bodies} has the rest. */
final class UrlConnections {
    static final String SUBJECT = "requests by HttpURLConnection";
    static final String CLIENT = "sun/net/www/http/HttpClient";
    static final String CONNECTION = "sun/net/www/protocol/http/HttpURLConnection";

    private static final String HEAD = "sun/net/www/MessageHeader";

    private final Outgoing outgoing;
    private final Bodies bodies;

    /** By the JDK's object for a connection. */
    private final Identities<Outgoing.Attempt> attempts = new Identities<>("some " + SUBJECT);

    private final Getter url = new Getter("url");
    private final Getter socket = new Getter("serverSocket");
    private final Getter key = new Getter("getKey").taking(int.class);
    private final Getter value = new Getter("getValue").taking(int.class);
    private final Getter findValue = new Getter("findValue").taking(String.class);
    private final Getter set = new Getter("set").taking(String.class, String.class);
    private final Getter remove = new Getter("remove").taking(String.class);

    private UrlConnections(Outgoing outgoing, Bodies bodies) {
        this.outgoing = outgoing;
        this.bodies = bodies;
    }

    static Library library(Outgoing outgoing, Bodies bodies) {
        Library library = new Library(null, CONNECTION, SUBJECT);
        List<Hook> hooks = library.newLine();
        new UrlConnections(outgoing, bodies).add(hooks);
        bodies.addHooks(hooks);
        return library;
    }

    private void add(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, CONNECTION, "connect", "()") {
            @Override
            Scope enter(Track track, Object connection, Object first, Object second) {
                return track == null || track.top == null ? null : connecting(track, (HttpURLConnection) connection);
            }
        }.also("sun/net/www/protocol/https/AbstractDelegateHttpsURLConnection", "connect", "()"));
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
    }

    /** A connection is no request until something is written, unless it fails. */
    private Hook.Scope connecting(final Track track, final HttpURLConnection connection) {
        final long start = Clock.now();
        return new Hook.Scope() {
            @Override
            public void exit(Object result, boolean threw) {
                if (threw && track.live) {
                    URL address = connection.getURL();
                    Outgoing.blockedSince(track, start);
                    outgoing.failed(track.handOff(), start, connection.getRequestMethod(), origin(address), address.getFile());
                }
            }
        };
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
        Outgoing.Attempt attempt =
                outgoing.new Attempt(track.handOff(), true, method, origin(address), address.getFile(), header);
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
                        bodies.await(client, attempt);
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
