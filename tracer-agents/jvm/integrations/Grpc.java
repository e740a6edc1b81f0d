package java.ajaxtrace;

import java.lang.reflect.Field;
import java.util.List;
import java.util.Map;

/** gRPC's callbacks, and its client, whose every stream is one attempt. {@link Netty} has its server. */
@Integration(packages = {"io.grpc.", "com.google.protobuf."})
final class Grpc {
    private static final String SUBJECT = "requests by gRPC";
    private static final String PACKAGE = "io/grpc/internal/";
    private static final String STREAM = PACKAGE + "AbstractClientStream";
    private static final String STATE = STREAM + "$TransportState";
    private static final String CALL = PACKAGE + "ClientCallImpl";

    private final Identities<Pending> requests = Pending.table(SUBJECT);
    private final Identities<Pending> waiting = Pending.table(SUBJECT);
    private final Outgoing outgoing;
    private final Getter state = new Getter("transportState");
    private final Getter fields = new Getter("headers");
    private final Getter attributes = new Getter("getAttributes");
    private final Getter entries = new Getter("data");
    private final Getter isOk = new Getter("isOk");
    private final Getter name = new Getter("getFullMethodName");

    /** The streams of both of its transports have these, though their common class does not. */
    private final Getter number = new Getter("id");

    private final Getter method = new Getter("method");
    private final Getter authority = new Getter("authority");

    /** By the class of the headers, which take a name only as an object of gRPC's. */
    private final ClassValue<Header[]> headers = new ClassValue<Header[]>() {
        @Override
        protected Header[] computeValue(Class<?> type) {
            try {
                return new Header[] {new Header(type, Outgoing.TRACEPARENT), new Header(type, Outgoing.TRACESTATE)};
            } catch (ReflectiveOperationException e) {
                throw new IllegalStateException(e);
            }
        }
    };

    private static final class Header {
        final Object key;
        final Getter get;
        final Getter put;

        Header(Class<?> metadata, String name) throws ReflectiveOperationException {
            Class<?> keys = Class.forName("io.grpc.Metadata$Key", true, metadata.getClassLoader());
            Field text = metadata.getField("ASCII_STRING_MARSHALLER");
            key = keys.getMethod("of", String.class, text.getType()).invoke(null, name, text.get(null));
            get = new Getter("get").taking(keys);
            put = new Getter("put").taking(keys, Object.class);
        }
    }

    Grpc(Integrations all) {
        outgoing = all.outgoing;
        addCallbacks(all.library("gRPC", STREAM, "the requests of gRPC's callbacks").newVariant(), all.owners);
        addClient(all.library("gRPC", STREAM, SUBJECT).newVariant());
    }

    /** A call's listener is made for its request, and makes the tasks that call the application. */
    private static void addCallbacks(List<Hook> hooks, Owners owners) {
        String steps = "runInContext|headersRead|messagesAvailable|halfClosed|closed|onReady";
        hooks.add(owners.making(PACKAGE + "ServerImpl$*").also(PACKAGE + "ClientCallImpl$*", "<init>", "(")
                .also(PACKAGE + "DelayedClientCall", "<init>", "(").also(PACKAGE + "DelayedStream", "<init>", "("));
        hooks.add(owners.running(PACKAGE + "ServerImpl$*", steps, true).also(PACKAGE + "ClientCallImpl$*", steps, "(")
                // These hold a call until the channel is ready, which another call may bring about.
                .also(PACKAGE + "DelayedClientCall", "setCall|drainPendingCalls", "(").also(PACKAGE + "DelayedStream", "setStream|drainPendingCalls", "("));
        hooks.add(Tasks.servingAll("io/grpc/SynchronizationContext", "drain").also(PACKAGE + "SerializingExecutor", "run", "("));
        hooks.add(Outgoing.waiting(SUBJECT, "io/grpc/stub/ClientCalls$ThreadlessExecutor", "waitAndDrain").ifPresent());
    }

    private void addClient(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, STREAM, "start", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                Pending waited = waiting.remove(fields.get(self));
                if (waited != null) {
                    send(waited, self);
                } else if (Tasks.isInFlow(track)) {
                    send(new Pending(outgoing, track), self);
                }
                return null;
            }
        }.reads(STREAM, state, fields, attributes).reads("io/grpc/Attributes", entries).reads("io/grpc/MethodDescriptor", name));
        addWaiting(hooks);
        // Either comes only with that status. A call that fails at once has only trailers.
        hooks.add(new Hook.Passive(SUBJECT, STATE, "inboundHeadersReceived|inboundTrailersReceived", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                Pending pending = requests.get(self);
                if (pending != null) {
                    pending.answered(200, (Integer) number.get(self));
                }
                return null;
            }
        });
        hooks.add(new Hook.Passive(SUBJECT, STATE, "closeListener", "(") {
            @Override
            Scope enter(Track track, Object self, Object status, Object second) throws Exception {
                Pending pending = requests.remove(self);
                if (pending != null) {
                    pending.end(!(Boolean) isOk.get(status));
                }
                return null;
            }
        }.reads("io/grpc/Status", isOk));
    }

    /** A call has no stream until it has a connection. Its headers go from the one to the other. */
    private void addWaiting(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, CALL, "start", "(") {
            @Override
            Scope enter(Track track, Object self, Object listener, Object metadata) {
                if (Tasks.isInFlow(track) && metadata != null) {
                    Pending pending = new Pending(outgoing, track);
                    waiting.put(metadata, pending);
                    waiting.put(self, pending);
                }
                return null;
            }
        });
        hooks.add(new Hook.Passive(SUBJECT, PACKAGE + "RetriableStream", "updateHeaders", "(") {
            @Override
            Scope enter(Track track, Object self, Object metadata, Object second) {
                final Pending pending = waiting.remove(metadata);
                return pending == null ? null : new Scope() {
                    @Override
                    public void exit(Object copy, boolean threw) {
                        waiting.put(copy, pending);
                    }
                };
            }
        });
        hooks.add(new Hook.Passive(SUBJECT, CALL, "closeObserver", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                Pending pending = waiting.remove(self);
                if (pending != null && pending.begin("POST", "grpc:", name.get(method.get(self)), null) != null) {
                    pending.end(true);
                }
                return null;
            }
        }.reads(CALL, method));
    }

    private void send(Pending pending, Object stream) throws Exception {
        Object local = null;
        Object remote = null;
        String scheme = "http://";
        // Only their names tell the keys apart, and releases differ in those.
        for (Map.Entry<?, ?> entry : ((Map<?, ?>) entries.get(attributes.get(stream))).entrySet()) {
            String key = entry.getKey().toString();
            local = key.endsWith("_LOCAL_ADDR") || key.equals("local-addr") ? entry.getValue() : local;
            remote = key.endsWith("_REMOTE_ADDR") || key.equals("remote-addr") ? entry.getValue() : remote;
            scheme = key.endsWith("_SSL_SESSION") || key.equals("ssl-session") ? "https://" : scheme;
        }
        Object metadata = fields.get(stream);
        Header[] names = headers.get(metadata.getClass());
        Outgoing.Attempt attempt = pending.begin(
                "POST", scheme + authority.get(stream), name.get(method.get(stream)), names[0].get.get(metadata, names[0].key));
        if (attempt == null) {
            return;
        }
        requests.put(state.get(stream), pending);
        attempt.state = (String) names[1].get.get(metadata, names[1].key);
        if (attempt.isTraceparentNew) {
            names[0].put.get(metadata, names[0].key, attempt.traceparent);
        }
        attempt.connected(Ends.of(local, remote));
    }
}
