package java.ajaxtrace;

import java.net.Socket;
import java.net.URL;
import java.util.List;

/** Requests by {@code HttpURLConnection}. Each ends at its reply's headers. */
final class UrlConnections {
    private static final String SUBJECT = "requests by HttpURLConnection";
    private static final String CLIENT = "sun/net/www/http/HttpClient";
    private static final String HEAD = "Lsun/net/www/MessageHeader;";

    private final Outgoing outgoing;
    private final Identities<Outgoing.Attempt> attempts = new Identities<>("some " + SUBJECT);
    private final Getter url = new Getter("url");
    private final Getter socket = new Getter("serverSocket");
    private final Getter key = new Getter("getKey").taking(int.class);
    private final Getter value = new Getter("getValue").taking(int.class);
    private final Getter findValue = new Getter("findValue").taking(String.class);
    private final Getter set = new Getter("set").taking(String.class, String.class);
    private final Getter remove = new Getter("remove").taking(String.class);

    private UrlConnections(Outgoing outgoing) {
        this.outgoing = outgoing;
    }

    static void addHooks(List<Hook> hooks, Outgoing outgoing) {
        new UrlConnections(outgoing).add(hooks);
    }

    private void add(List<Hook> hooks) {
        String withBody = "(" + HEAD + "Lsun/net/www/http/PosterOutputStream;)";
        hooks.add(new Hook.Passive(SUBJECT, CLIENT, "writeRequests", withBody) {
            @Override
            Scope enter(Track track, Object client, Object head, Object body) throws Exception {
                giveUp(client);
                return track == null || track.top == null ? null : begin(track, client, head);
            }
        });
        hooks.add(new Hook.Passive(SUBJECT, CLIENT, "parseHTTPHeader", "(" + HEAD) {
            @Override
            Scope enter(Track track, final Object client, final Object head, Object second) {
                if (attempts.get(client) == null) {
                    return null;
                }
                final Path waiting = Outgoing.block(track);
                return new Scope() {
                    @Override
                    public void exit(Object result, boolean threw) throws Exception {
                        try {
                            Outgoing.Attempt attempt = attempts.get(client);
                            if (attempt != null && (threw || attempt.answered(status(head)))) {
                                attempts.remove(client);
                                attempt.completed(threw);
                            }
                        } finally {
                            if (waiting != null) {
                                waiting.exit(result, threw);
                            }
                        }
                    }
                };
            }
        });
        hooks.add(new Hook.Passive(SUBJECT, CLIENT, "closeServer", "()") {
            @Override
            Scope enter(Track track, Object client, Object first, Object second) {
                giveUp(client);
                return null;
            }
        });
    }

    private void giveUp(Object client) {
        Outgoing.Attempt attempt = attempts.remove(client);
        if (attempt != null) {
            attempt.completed(true);
        }
    }

    private Hook.Scope begin(Track track, Object client, final Object head) throws Exception {
        String method = String.valueOf(key.get(head, 0)).split(" ", 2)[0];
        if (method.equals("CONNECT")) {
            return null;
        }
        URL address = (URL) url.get(client);
        String origin = Outgoing.origin(address.getProtocol(), address.getHost(), address.getPort());
        String header = (String) findValue.get(head, Outgoing.TRACEPARENT);
        Outgoing.Attempt attempt =
                outgoing.new Attempt(track.handOff(), true, method, origin, address.getFile(), header);
        attempts.put(client, attempt);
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
