package java.ajaxtrace;

import java.util.List;

/**
 * Reactor Netty's client, which is WebClient's. Each attempt has an observer.
 *
 * <p>A pooled connection is handed on by the request that releases it, so only that observer tells
 * whose an attempt is.
 */
@Integration
final class ReactorNettyClient {
    private static final String SUBJECT = "requests by WebClient or Reactor Netty";
    private static final String PACKAGE = "reactor/netty/http/client/";
    private static final String OBSERVER = PACKAGE + "HttpClientConnect$HttpIOHandlerObserver";
    private static final String CONNECTING = PACKAGE + "HttpClientConnect$MonoHttpConnect$ClientTransportSubscriber";
    private static final String OPERATIONS = PACKAGE + "HttpClientOperations";
    private static final String HTTP = "io/netty/handler/codec/http/";

    private static final class Request {
        final Pending pending;
        final Object method;
        final String origin;
        final Object target;

        Request(Pending pending, Object method, String origin, Object target) {
            this.pending = pending;
            this.method = method;
            this.origin = origin;
            this.target = target;
        }
    }

    /** By the sink of its reply, and once it has a connection by its {@code HttpClientOperations}. */
    private final Identities<Request> requests = new Identities<Request>("some " + SUBJECT, Budget.limit() / 16) {
        @Override
        boolean isStale(Request request, boolean isFull) {
            return request.pending.isOver;
        }
    };

    private final Outgoing outgoing;
    private final Owners owners;
    private final Type operations = new Type(OPERATIONS);
    private final Type last = new Type(HTTP + "LastHttpContent");
    private final Getter sink = new Getter("sink");
    private final Getter method = new Getter("method");
    private final Getter endpoint = new Getter("toURI");
    private final Getter scheme = new Getter("scheme");
    private final Getter host = new Getter("host");
    private final Getter port = new Getter("port");
    private final Getter target = new Getter("pathAndQuery");
    private final Getter head = new Getter("nettyRequest");
    private final Getter uri = new Getter("uri");
    private final Getter fields = new Getter("headers");
    private final Getter header = new Getter("get").taking(String.class);
    private final Getter setHeader = new Getter("set").taking(String.class, Object.class);
    private final Getter channel = new Getter("channel");
    private final Getter local = new Getter("localAddress");
    private final Getter remote = new Getter("remoteAddress");
    private final Getter status = new Getter("status");
    private final Getter code = new Getter("code");

    ReactorNettyClient(Integrations all) {
        outgoing = all.outgoing;
        owners = all.owners;
        List<Hook> hooks = all.library("Reactor Netty", OPERATIONS, SUBJECT).newVariant();
        addConnecting(hooks);
        addSteps(hooks);
    }

    private void addConnecting(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, OBSERVER, "<init>", "(") {
            @Override
            Scope enter(Track track, Object self, Object replies, Object handler) throws Exception {
                if (Tasks.isInFlow(track)) {
                    Object to = endpoint.get(handler);
                    String protocol = ((String) scheme.get(to)).replace("ws", "http");
                    String origin = Outgoing.origin(protocol, (String) host.get(to), (Integer) port.get(to));
                    requests.put(replies, new Request(new Pending(outgoing, track), method.get(handler), origin, target.get(to)));
                }
                return owners.assigning(Owners.current(track));
            }
        }.reads(PACKAGE + "HttpClientConnect$HttpClientHandler", method, endpoint)
                .reads(PACKAGE + "UriEndpoint", scheme, host, port, target));
        hooks.add(new Hook.Passive(SUBJECT, OBSERVER, "onStateChange", "(") {
            @Override
            Scope enter(Track track, Object self, Object connection, Object state) throws Exception {
                Request request = operations.has(connection) ? requests.get(sink.get(self)) : null;
                if (request != null && requests.get(connection) == null) {
                    requests.put(connection, request);
                }
                return Owners.workFor(track, owners.of(self), true);
            }
        }.reads(OBSERVER, sink));
        hooks.add(new Hook.Passive(SUBJECT, CONNECTING, "onError", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                Request request = requests.get(sink.get(self));
                if (request != null) {
                    request.pending.begin(request.method, request.origin, request.target, null);
                    request.pending.end(true);
                }
                return null;
            }
        }.reads(CONNECTING, sink));
        // After an upgrade, other operations take the place of the first.
        hooks.add(new Hook.Passive(SUBJECT, OPERATIONS, "<init>", "(L" + OPERATIONS + ";") {
            @Override
            Scope enter(Track track, Object self, Object replaced, Object second) {
                final Request request = requests.get(replaced);
                return request == null ? null : new Scope() {
                    @Override
                    public void exit(Object made, boolean threw) {
                        requests.put(made, request);
                    }
                };
            }
        }.also(OPERATIONS, "<init>", "(Lreactor/netty/Connection;Lreactor/netty/ConnectionObserver;L" + OPERATIONS + ";").sees(2).optional());
    }

    private void addSteps(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, OPERATIONS, "beforeMarkSentHeaders", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                Request request = requests.get(self);
                if (request != null) {
                    send(request, head.get(self), channel.get(self));
                }
                return null;
            }
        }.reads(OPERATIONS, head, channel)
                .reads(HTTP + "HttpRequest", method, uri, fields)
                .reads(HTTP + "HttpHeaders", header, setHeader)
                .reads("io/netty/channel/Channel", local, remote));
        hooks.add(new Step("setNettyResponse") {
            @Override
            void take(Pending pending, Object reply, Object second) throws Exception {
                pending.answered((Integer) code.get(status.get(reply)));
            }
        }.reads(HTTP + "HttpResponse", status).reads(HTTP + "HttpResponseStatus", code));
        hooks.add(new Step("onInboundNext") {
            @Override
            void take(Pending pending, Object context, Object message) {
                if (last.has(message)) {
                    pending.endBody();
                }
            }
        });
        hooks.add(new Step("onInboundCancel|afterInboundComplete") {
            @Override
            void take(Pending pending, Object first, Object second) {
                pending.end(false);
            }
        });
        hooks.add(new Step("onInboundClose|onOutboundError") {
            @Override
            void take(Pending pending, Object first, Object second) {
                pending.end(true);
            }
        });
    }

    private abstract class Step extends Hook.Passive {
        Step(String methods) {
            super(SUBJECT, OPERATIONS, methods, "(");
        }

        abstract void take(Pending pending, Object first, Object second) throws Exception;

        @Override
        final Scope enter(Track track, Object self, Object first, Object second) throws Exception {
            Request request = requests.get(self);
            if (request != null) {
                take(request.pending, first, second);
            }
            return null;
        }
    }

    private void send(Request request, Object message, Object socket) throws Exception {
        Object headers = fields.get(message);
        Object ids = header.get(headers, Outgoing.TRACEPARENT);
        Outgoing.Attempt attempt = request.pending.begin(method.get(message), request.origin, uri.get(message), ids);
        if (attempt == null) {
            return;
        }
        attempt.state = (String) header.get(headers, Outgoing.TRACESTATE);
        if (attempt.isTraceparentNew) {
            setHeader.get(headers, Outgoing.TRACEPARENT, attempt.traceparent);
        }
        attempt.connected(Ends.of(local.get(socket), remote.get(socket)));
    }
}
