package java.ajaxtrace;

import java.net.Socket;
import java.util.List;

/** The blocking clients of Apache HttpClient 4.3 to 5. A body is known by what holds its connection. */
@Integration(packages = {"org.apache.http.", "org.apache.hc."})
final class ApacheClients {
    private static final String SUBJECT = "requests by Apache HttpClient";
    private static final String OLD = "org/apache/http/";
    private static final String CHAIN_4 = OLD + "impl/execchain/";
    private static final String CORE = "org/apache/hc/core5/http/";
    private static final String CLIENT = "org/apache/hc/client5/http/";
    private static final String CHAIN_5 = CLIENT + "impl/classic/";

    private final Outgoing outgoing;
    private final Bodies bodies;
    private final Getter targetHost = new Getter("getTargetHost");
    private final Getter scheme = new Getter("getSchemeName");
    private final Getter host = new Getter("getHostName");
    private final Getter port = new Getter("getPort");
    private final Getter requestLine = new Getter("getRequestLine");
    private final Getter method = new Getter("getMethod");
    private final Getter target = new Getter("getRequestUri", "getUri");
    private final Getter header = new Getter("getFirstHeader").taking(String.class);
    private final Getter value = new Getter("getValue");
    private final Getter setText = new Getter("setHeader").taking(String.class, String.class);
    private final Getter setObject = new Getter("setHeader").taking(String.class, Object.class);
    private final Getter removeHeader = new Getter("removeHeaders").taking(String.class);
    private final Getter socket = new Getter("getSocket");
    private final Getter statusLine = new Getter("getStatusLine");
    private final Getter status = new Getter("getCode", "getStatusCode");
    private final Getter entity = new Getter("getEntity");
    private final Getter isStreaming = new Getter("isStreaming");
    private final Getter route = new Getter("route");
    private final Getter holder = new Getter("connHolder", "execRuntime");
    private final Getter watcher = new Getter("eofWatcher");

    private final class Call extends Sending {
        final boolean is4;
        private final Object way;
        private final Object request;
        private final Object scope;

        /** Only 5 has a scope. */
        Call(Track track, Object way, Object request, Object scope) {
            super(outgoing, track);
            this.way = way;
            this.request = request;
            this.scope = scope;
            is4 = scope == null;
        }

        /** Returns null for the request that opens a tunnel. */
        Outgoing.Attempt begin(Object message) throws Exception {
            Object line = is4 ? requestLine.get(message) : message;
            Object server = targetHost.get(way);
            String origin = Outgoing.origin((String) scheme.get(server), (String) host.get(server), (Integer) port.get(server));
            String verb = (String) method.get(line);
            return verb.equals("CONNECT") ? null : begin(verb, origin, (String) target.get(line), headerOf(message, Outgoing.TRACEPARENT));
        }

        @Override
        void beginUnsent() throws Exception {
            begin(request);
        }

        @Override
        void returned(Object reply) throws Exception {
            Object kept = holder.get(is4 ? reply : scope);
            if (kept != null && Boolean.TRUE.equals(isStreaming.get(entity.get(reply)))) {
                bodies.await(giveUp(), kept, kept);
            }
        }
    }

    ApacheClients(Integrations all) {
        outgoing = all.outgoing;
        bodies = all.bodies(SUBJECT);
        add4(all.library("Apache HttpClient", CHAIN_4 + "MainClientExec", SUBJECT + " 4").newVariant());
        add5(all.library("Apache HttpClient", CHAIN_5 + "ConnectExec", SUBJECT + " 5").newVariant());
    }

    private void add4(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, CHAIN_4 + "MainClientExec", "execute", "(") {
            @Override
            Scope enter(Track track, Object self, Object way, Object request) {
                return Tasks.isInFlow(track) ? new Call(track, way, request, null) : null;
            }
        }.also(CHAIN_4 + "MinimalClientExec", "execute", "(")
                .reads(OLD + "conn/routing/HttpRoute", targetHost)
                .reads(CHAIN_4 + "HttpResponseProxy", holder));
        hooks.add(sending(OLD, "protocol/HttpRequestExecutor", "(")
                .reads(OLD + "HttpRequest", requestLine, setText)
                .reads(OLD + "RequestLine", method, target)
                .reads(OLD + "conn/ManagedHttpClientConnection", socket)
                .reads(OLD + "HttpResponse", statusLine, entity)
                .reads(OLD + "StatusLine", status));
        hooks.add(Outgoing.waiting(SUBJECT, OLD + "impl/conn/PoolingHttpClientConnectionManager", "leaseConnection|connect")
                .also(OLD + "impl/conn/BasicHttpClientConnectionManager", "connect", "(")
                .also(OLD + "impl/DefaultBHttpClientConnection", "receiveResponseHeader", "("));
        addBodies(hooks, OLD + "conn/EofSensorInputStream", CHAIN_4);
        hooks.add(bodies.releasing(CHAIN_4 + "ConnectionHolder", "releaseConnection|abortConnection", "("));
    }

    private void add5(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, CHAIN_5 + "ConnectExec", "execute", "(") {
            @Override
            Scope enter(Track track, Object self, Object request, Object scope) throws Exception {
                // A request for credentials is read to its end, and its connection is kept.
                bodies.release(holder.get(scope));
                return Tasks.isInFlow(track) ? new Call(track, route.get(scope), request, scope) : null;
            }
        }.reads(CLIENT + "classic/ExecChain$Scope", route, holder).reads(CLIENT + "HttpRoute", targetHost));
        String withCallback = "(L" + CORE + "ClassicHttpRequest;L" + CORE + "io/HttpClientConnection;L" + CORE + "io/HttpResponseInfo";
        hooks.add(sending(CORE, "impl/io/HttpRequestExecutor", withCallback)
                .reads(CORE + "HttpRequest", method, target, setObject)
                .reads(CLIENT + "io/ManagedHttpClientConnection", socket)
                .reads(CORE + "ClassicHttpResponse", status, entity));
        hooks.add(Outgoing.waiting(SUBJECT, CHAIN_5 + "InternalExecRuntime", "acquireEndpoint|connectEndpoint")
                .also(CORE + "impl/io/DefaultBHttpClientConnection", "receiveResponseHeader", "("));
        addBodies(hooks, CORE + "io/EofSensorInputStream", CHAIN_5);
        hooks.add(bodies.releasing(CHAIN_5 + "InternalExecRuntime", "releaseEndpoint|discardEndpoint", "()"));
    }

    private String headerOf(Object message, String name) throws Exception {
        return (String) value.get(header.get(message, name));
    }

    private Hook sending(String root, String executor, String descriptorPrefix) {
        return new Hook.Passive(SUBJECT, root + executor, "execute", descriptorPrefix) {
            @Override
            Scope enter(Track track, Object self, final Object request, Object connection) throws Exception {
                final Call call = Sending.on(track, Call.class);
                final Outgoing.Attempt attempt = call == null ? null : call.begin(request);
                if (attempt == null) {
                    return null;
                }
                attempt.state = headerOf(request, Outgoing.TRACESTATE);
                if (attempt.isTraceparentNew) {
                    (call.is4 ? setText : setObject).get(request, Outgoing.TRACEPARENT, attempt.traceparent);
                }
                attempt.connected((Socket) socket.get(connection));
                return new Scope() {
                    @Override
                    public void exit(Object reply, boolean threw) throws Exception {
                        // The next attempt, or a redirect to another origin, must not have it.
                        if (attempt.isTraceparentNew) {
                            removeHeader.get(request, Outgoing.TRACEPARENT);
                        }
                        if (reply != null) {
                            attempt.answered((Integer) status.get(call.is4 ? statusLine.get(reply) : reply));
                        }
                    }
                };
            }
        }.reads(root + "HttpHost", scheme, host, port)
                .reads(root + "HttpRequest", header, removeHeader)
                .reads(root + "Header", value)
                .reads(root + "HttpEntity", isStreaming);
    }

    private void addBodies(List<Hook> hooks, String stream, String chain) {
        final Type proxy = new Type(chain + "ResponseEntityProxy");
        hooks.add(new Hook.Passive(SUBJECT, stream, "read", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                Object body = proxy.has(self) ? self : watcher.get(self);
                return proxy.has(body) ? bodies.reading(track, holder.get(body)) : null;
            }
        }.also(stream, "read", "([BII)")
                .also(chain + "ResponseEntityProxy", "writeTo", "(")
                .reads(stream, watcher)
                .reads(chain + "ResponseEntityProxy", holder));
    }
}
