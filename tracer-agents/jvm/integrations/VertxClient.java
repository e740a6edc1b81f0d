package java.ajaxtrace;

import java.net.URI;
import java.util.List;

/** Vert.x's HTTP client, and its web client. It gives out a request once it has a connection. */
@Integration
final class VertxClient {
    private static final String SUBJECT = "requests by Vert.x";
    private static final String API = "io/vertx/core/http/";
    private static final String REQUEST = API + "impl/HttpClientRequestImpl";
    private static final String BASE = API + "impl/HttpClientRequestBase";
    private static final String REPLY = API + "impl/HttpClientResponseImpl";

    private final Identities<Pending> requests = Pending.table(SUBJECT);
    private final Outgoing outgoing;
    private final Getter isWritten = new Getter("headWritten", "headersSent");
    private final Getter method = new Getter("getMethod");
    private final Getter target = new Getter("getURI");
    private final Getter url = new Getter("absoluteURI");
    private final Getter fields = new Getter("headers");
    private final Getter header = new Getter("get").taking(String.class);
    private final Getter setHeader = new Getter("set").taking(String.class, String.class);
    private final Getter connection = new Getter("connection");
    private final Getter local = new Getter("localAddress").taking(boolean.class);
    private final Getter remote = new Getter("remoteAddress").taking(boolean.class);
    private final Getter address = new Getter("hostAddress");
    private final Getter port = new Getter("port");
    private final Getter status = new Getter("statusCode");
    private final Getter requestOfReply = new Getter("request");

    VertxClient(Integrations all) {
        outgoing = all.outgoing;
        List<Hook> hooks = all.library("Vert.x", API + "HttpClient", SUBJECT).newVariant();
        hooks.add(new Hook.Passive(SUBJECT, REQUEST, "doWrite", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                if (Tasks.isInFlow(track) && !(Boolean) isWritten.get(self)) {
                    send(new Pending(outgoing, track), self);
                }
                return null;
            }
        }.reads(REQUEST, isWritten, method, target, url, fields, connection)
                .reads("io/vertx/core/MultiMap", header, setHeader)
                .reads(API + "HttpConnection", local, remote)
                .reads("io/vertx/core/net/SocketAddress", address, port));
        hooks.add(new Hook.Passive(SUBJECT, BASE, "handleResponse", "(L" + API + "HttpClientResponse;") {
            @Override
            Scope enter(Track track, Object self, Object reply, Object second) throws Exception {
                Pending pending = requests.get(self);
                if (pending != null) {
                    pending.answered((Integer) status.get(reply));
                }
                return null;
            }
        }.reads(API + "HttpClientResponse", status));
        hooks.add(new Hook.Passive(SUBJECT, REPLY, "handleEnd|handleTrailers", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                end(requestOfReply.get(self), false);
                return null;
            }
        }.reads(REPLY, requestOfReply));
        hooks.add(new Hook.Passive(SUBJECT, BASE, "fail", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                end(self, true);
                return null;
            }
        });
    }

    private void send(Pending pending, Object request) throws Exception {
        String path = (String) target.get(request);
        String whole = (String) url.get(request);
        URI server = URI.create(whole.substring(0, whole.length() - path.length()));
        String origin = Outgoing.origin(server.getScheme(), server.getRawAuthority().replaceFirst(":\\d+$", ""), server.getPort());
        Object headers = fields.get(request);
        Outgoing.Attempt attempt = pending.begin(method.get(request), origin, path, header.get(headers, Outgoing.TRACEPARENT));
        requests.put(request, pending);
        attempt.state = (String) header.get(headers, Outgoing.TRACESTATE);
        if (attempt.isTraceparentNew) {
            setHeader.get(headers, Outgoing.TRACEPARENT, attempt.traceparent);
        }
        // With false, the PROXY protocol would stand in for the socket's own addresses.
        Object from = local.get(connection.get(request), true);
        Object to = remote.get(connection.get(request), true);
        attempt.connected(Ends.of(address.get(from), port.get(from), address.get(to), port.get(to)));
    }

    private void end(Object request, boolean failed) {
        Pending pending = requests.remove(request);
        if (pending != null) {
            pending.end(failed);
        }
    }
}
