package java.ajaxtrace;

import java.net.Socket;
import java.util.List;

/** OkHttp 3.14 to 5. An {@code Exchange} is one attempt. */
@Integration(packages = {"okhttp3.", "okio."})
final class OkHttp {
    private static final String SUBJECT = "requests by OkHttp";
    private static final String PACKAGE = "okhttp3/internal/connection/";
    private static final String EXCHANGE = PACKAGE + "Exchange";
    private static final String SOURCE = EXCHANGE + "$ResponseBodySource";

    private final Outgoing outgoing;
    private final Bodies bodies;
    private final Getter requestOfChain = new Getter("request");
    private final Getter method = new Getter("method");
    private final Getter url = new Getter("url");
    private final Getter header = new Getter("header").taking(String.class);
    private final Getter builder = new Getter("newBuilder");
    private final Getter setHeader = new Getter("header").taking(String.class, String.class);
    private final Getter build = new Getter("build");
    private final Getter scheme = new Getter("scheme");
    private final Getter host = new Getter("host");
    private final Getter port = new Getter("port");
    private final Getter path = new Getter("encodedPath");
    private final Getter query = new Getter("encodedQuery");
    private final Getter connection = new Getter("getConnection$okhttp", "connection");
    private final Getter socket = new Getter("socket");
    private final Getter status = new Getter("code");
    private final Getter exchange = new Getter("this$0");

    private final class Call extends Sending {
        private final Object chain;

        Call(Track track, Object chain) {
            super(outgoing, track);
            this.chain = chain;
        }

        Outgoing.Attempt begin(Object request) throws Exception {
            Object address = url.get(request);
            Object parameters = query.get(address);
            return begin(
                    (String) method.get(request),
                    Outgoing.origin((String) scheme.get(address), (String) host.get(address), (Integer) port.get(address)),
                    path.get(address) + (parameters == null ? "" : "?" + parameters),
                    (String) header.get(request, Outgoing.TRACEPARENT));
        }

        @Override
        void beginUnsent() throws Exception {
            begin(requestOfChain.get(chain));
        }
    }

    OkHttp(Integrations all) {
        outgoing = all.outgoing;
        bodies = all.bodies(SUBJECT);
        // A call that ends submits the next, so only its maker is evidence.
        all.library("OkHttp", "okhttp3/OkHttpClient", "the requests of OkHttp's callbacks")
                .newVariant()
                .add(all.tasks.making(PACKAGE + "RealCall$AsyncCall").or("okhttp3/RealCall$AsyncCall", "<init>", "("));
        List<Hook> hooks = all.library("OkHttp", "okhttp3/OkHttpClient", SUBJECT).newVariant();
        addRequests(hooks);
        addReplies(hooks);
    }

    private void addRequests(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, PACKAGE + "ConnectInterceptor", "intercept", "(") {
            @Override
            Scope enter(Track track, Object self, Object chain, Object second) {
                return Tasks.isInFlow(track) ? new Call(track, chain) : null;
            }
        }.reads("okhttp3/Interceptor$Chain", requestOfChain));
        hooks.add(Outgoing.waiting(SUBJECT, PACKAGE + "RealCall", "initExchange$okhttp").or(PACKAGE + "Transmitter", "newExchange", "("));
        hooks.add(new Hook.Passive(SUBJECT, EXCHANGE, "writeRequestHeaders", "(") {
            @Override
            Scope enter(Track track, Object self, Object request, Object second) throws Exception {
                Call call = Sending.on(track, Call.class);
                if (call == null) {
                    return null;
                }
                Outgoing.Attempt attempt = call.begin(request);
                attempt.state = (String) header.get(request, Outgoing.TRACESTATE);
                attempt.connected((Socket) socket.get(connection.get(self)));
                return attempt.isTraceparentNew
                        ? new Replacement(build.get(setHeader.get(builder.get(request), Outgoing.TRACEPARENT, attempt.traceparent)))
                        : null;
            }
        }.replaces(0)
                .reads("okhttp3/Request", method, url, header, builder)
                .reads("okhttp3/Request$Builder", setHeader, build)
                .reads("okhttp3/HttpUrl", scheme, host, port, path, query)
                .reads(EXCHANGE, connection)
                .reads("okhttp3/Connection", socket));
    }

    private void addReplies(List<Hook> hooks) {
        hooks.add(Outgoing.waiting(SUBJECT, EXCHANGE, "readResponseHeaders"));
        hooks.add(new Hook.Passive(SUBJECT, EXCHANGE, "readResponseHeaders", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                final Call call = Sending.on(track, Call.class);
                return call == null || call.attempt == null ? null : new Scope() {
                    @Override
                    public void exit(Object reply, boolean threw) throws Exception {
                        if (reply != null) {
                            call.attempt.answered((Integer) status.get(reply));
                        }
                    }
                };
            }
        }.reads("okhttp3/Response$Builder", status));
        hooks.add(new Hook.Passive(SUBJECT, EXCHANGE, "openResponseBody", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                Call call = Sending.on(track, Call.class);
                if (call != null && call.attempt != null) {
                    bodies.await(call.giveUp(), self, self);
                }
                return null;
            }
        });
        hooks.add(new Hook.Passive(SUBJECT, SOURCE, "read", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                return bodies.reading(track, exchange.get(self));
            }
        }.reads(SOURCE, exchange));
        hooks.add(new Hook.Passive(SUBJECT, SOURCE, "complete", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                bodies.release(exchange.get(self));
                return null;
            }
        });
        hooks.add(bodies.releasing(EXCHANGE, "detachWithViolence", "("));
    }
}
