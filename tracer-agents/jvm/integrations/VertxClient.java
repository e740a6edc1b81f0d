package java.ajaxtrace;

import java.net.URI;
import java.util.List;

/** Vert.x's HTTP client, and its web client. It gives out a request only once it has a connection. */
@Integration
final class VertxClient {
    private static final String SUBJECT = "requests by Vert.x";
    private static final String API = "io/vertx/core/http/";
    private static final String REQUEST = API + "impl/HttpClientRequestImpl";
    private static final String BASE = API + "impl/HttpClientRequestBase";
    private static final String REPLY = API + "impl/HttpClientResponseImpl";

    private final Identities<Pending> requests = Pending.table(SUBJECT);

    /** By the future of a request that has no connection yet, and then by that request. */
    private final Identities<Wait> waits = new Identities<>("the waits of some " + SUBJECT, Budget.limit() / 32);

    /** Until then no future need be looked up. */
    private volatile boolean hasWaited;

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

    private final Getter host = new Getter("getHost");
    private final Getter wantedPort = new Getter("getPort");
    private final Getter isSecure = new Getter("isSsl");
    private final Getter isComplete = new Getter("isComplete");
    private final Getter result = new Getter("result");
    private final Type connected = new Type(REQUEST);

    /** From when the program asks for a request. */
    private final class Wait implements Hook.Scope {
        final long start = Clock.now();
        private final Pending unsent;
        private final Object verb;
        private final String origin;
        private final Object path;

        Wait(Track track, Object options) throws Exception {
            unsent = new Pending(outgoing, track);
            verb = method.get(options);
            path = target.get(options);
            String scheme = Boolean.TRUE.equals(isSecure.get(options)) ? "https" : "http";
            Object name = host.get(options);
            Object number = wantedPort.get(options);
            origin = name == null ? scheme + ":" : Outgoing.origin(scheme, (String) name, number == null ? -1 : (Integer) number);
        }

        @Override
        public void exit(Object future, boolean threw) throws Exception {
            if (future != null) {
                expect(future);
                if ((Boolean) isComplete.get(future)) {
                    settle(future, result.get(future));
                }
            }
        }

        void expect(Object future) {
            hasWaited = true;
            waits.put(future, this);
        }

        void fail() {
            unsent.begin(verb, origin, path, null);
            unsent.end(true);
        }
    }

    VertxClient(Integrations all) {
        outgoing = all.outgoing;
        List<Hook> hooks = all.library("Vert.x", API + "HttpClient", SUBJECT).newVariant();
        hooks.add(new Hook.Passive(SUBJECT, REQUEST, "doWrite", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                if (Tasks.isInFlow(track) && !(Boolean) isWritten.get(self)) {
                    Wait wait = waits.remove(self);
                    send(new Pending(outgoing, track, wait == null ? Clock.now() : wait.start), self);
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
        addWaits(all.library("Vert.x", API + "HttpClient", "the waits of " + SUBJECT + " for connections").newVariant());
    }

    private void addWaits(List<Hook> hooks) {
        String options = "(L" + API + "RequestOptions;";
        // In 4 both forms of the method come here, with a promise.
        hooks.add(new Hook.Passive(SUBJECT, API + "impl/HttpClientImpl", "doRequest", options + "Lio/vertx/core/impl/future/PromiseInternal;") {
            @Override
            Scope enter(Track track, Object self, Object wanted, Object promise) throws Exception {
                Wait wait = Tasks.isInFlow(track) && wanted != null ? new Wait(track, wanted) : null;
                if (wait == null || promise == null) {
                    return wait;
                }
                wait.expect(promise);
                return null;
            }
        }.or(API + "impl/HttpClientImpl", "request", options + ")")
                .reads(API + "RequestOptions", method, target, host, wantedPort, isSecure)
                .reads("io/vertx/core/Future", isComplete, result));
        hooks.add(new Hook.Passive(SUBJECT, "io/vertx/core/impl/future/FutureImpl", "completeInternal", "(") {
            @Override
            Scope enter(Track track, Object self, Object outcome, Object second) {
                if (hasWaited) {
                    settle(self, outcome);
                }
                return null;
            }
        }.or("io/vertx/core/impl/future/FutureImpl", "tryComplete|tryFail", "("));
    }

    private void settle(Object future, Object outcome) {
        Wait wait = waits.get(future);
        if (wait == null || !waits.replace(future, wait, null)) {
            return;
        } else if (connected.has(outcome)) {
            waits.put(outcome, wait);
        } else {
            wait.fail();
        }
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
