package java.ajaxtrace;

import java.io.InputStream;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiConsumer;

/**
 * Requests by {@code java.net.http}. Its {@code MultiExchange} is one call of {@code send}, with an
 * {@code Exchange} for each attempt.
 */
@Integration
final class HttpClients {
    private static final String SUBJECT = "requests by java.net.http";
    private static final String PACKAGE = "jdk/internal/net/http/";

    private final Outgoing outgoing;
    private final Identities<Request> sendings = new Identities<>("some " + SUBJECT);
    private final Identities<Outgoing.Attempt> attempts = new Identities<>("some " + SUBJECT);

    /** By the root under which a thread waits in {@code send}. */
    private final Identities<Request> blocking = new Identities<>("some " + SUBJECT);

    /** By the object that reads a reply's body: an {@code Http1Exchange} or a {@code Stream}. */
    private final Identities<Request> readers = new Identities<>("the ends of some " + SUBJECT);

    /** By the {@code InputStream} that the program got for a body. */
    private final Identities<Request> streams = new Identities<>("the ends of some " + SUBJECT);

    private final Getter multi = new Getter("multi");
    private final Getter request = new Getter("request");
    private final Getter method = new Getter("method");
    private final Getter uri = new Getter("uri");
    private final Getter headers = new Getter("getUserHeaders");
    private final Getter firstValue = new Getter("firstValue").taking(String.class);
    private final Getter setHeader = new Getter("setSystemHeader").taking(String.class, String.class);
    private final Getter http1Exchange = new Getter("http1Exchange");
    private final Getter exchange = new Getter("exchange");
    private final Getter connection = new Getter("connection");
    private final Getter channel = new Getter("channel");
    private final Getter status = new Getter("statusCode");
    private final Getter isWebSocket = new Getter("isWebSocket");
    private final Getter buffer = new Getter("currentBuffer");
    private final Getter body = new Getter("body");
    private final Getter outer = new Getter("this$0");

    /** It ends when the program has its response and the body has come, in either order. */
    private final class Request implements BiConsumer<Object, Throwable> {
        final long cause;
        final boolean blocks;
        private Outgoing.Attempt latest;
        private boolean isDelivered;
        private boolean hasBodyFailed;
        private int bodies;

        Request(long cause, boolean blocks) {
            this.cause = cause;
            this.blocks = blocks;
        }

        synchronized void endLatest(boolean failed, Outgoing.Attempt next) {
            if (latest != null) {
                latest.completed(failed);
            }
            latest = next;
        }

        synchronized void beginBody() {
            bodies++;
        }

        synchronized void endBody(boolean failed) {
            hasBodyFailed = failed;
            if (--bodies == 0 && isDelivered) {
                endLatest(failed, null);
            }
        }

        /** Returns whether its body is still to come. */
        private synchronized boolean deliver(boolean failed) {
            isDelivered = true;
            if (failed || bodies == 0) {
                endLatest(failed || hasBodyFailed, null);
            }
            return latest != null;
        }

        void deliver(Object response, boolean failed) throws ReflectiveOperationException {
            Object stream = deliver(failed) ? body.get(response) : null;
            if (stream instanceof InputStream) {
                streams.put(stream, this);
            }
        }

        @Override
        public void accept(Object response, Throwable failure) {
            try {
                deliver(response, failure != null);
            } catch (ReflectiveOperationException e) {
                Session.skip(Wire.SKIP_AGENT_FAILED, "the waits for some " + SUBJECT, "the agent could not read them: " + e);
            }
        }
    }

    HttpClients(Integrations all) {
        outgoing = all.outgoing;
        List<Hook> hooks = all.partOfJdk("java/net/http/HttpClient", SUBJECT).newVariant();
        addSending(hooks);
        addAttempts(hooks);
        addBodies(hooks);
    }

    /** The client's own tasks serve all its requests, so the thread steps out of its flow. */
    private void addSending(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, PACKAGE + "HttpClientImpl", "send", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                if (track == null || track.top == null) {
                    return null;
                }
                final Request sending = new Request(track.handOff(), true);
                final Path waiting = Outgoing.block(track);
                blocking.put(waiting, sending);
                return new Scope() {
                    @Override
                    public void exit(Object result, boolean threw) throws Exception {
                        try {
                            sending.deliver(result, threw);
                        } finally {
                            waiting.exit(result, threw);
                        }
                    }
                };
            }
        }.reads(PACKAGE + "HttpResponseImpl", body));
        hooks.add(new Hook.Passive(SUBJECT, PACKAGE + "MultiExchange", "responseAsync", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                if (track == null) {
                    return null;
                }
                final Request sending =
                        track.top == null ? blocking.remove(track.innermost()) : new Request(track.handOff(), false);
                if (sending == null) {
                    return null;
                }
                sendings.put(self, sending);
                final Path away = track.takeUp(Cause.NOBODY);
                return new Scope() {
                    @Override
                    public void exit(Object future, boolean threw) {
                        if (future instanceof CompletableFuture) {
                            ((CompletableFuture<?>) future).whenComplete(sending);
                        }
                        if (away != null) {
                            away.exit(future, threw);
                        }
                    }
                };
            }
        });
    }

    private void addAttempts(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, PACKAGE + "Exchange", "responseAsync", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                Request sending = sendings.get(multi.get(self));
                if (sending != null) {
                    begin(sending, self);
                }
                return null;
            }
        }.reads(PACKAGE + "Exchange", multi, request)
                .reads(PACKAGE + "HttpRequestImpl", method, uri, headers, setHeader, isWebSocket)
                .reads("java/net/http/HttpHeaders", firstValue));
        hooks.add(new Hook.Passive(SUBJECT, PACKAGE + "Http1Request", "headers", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                connected(http1Exchange.get(self), connection.get(self));
                return null;
            }
        }.reads(PACKAGE + "Http1Request", http1Exchange, connection)
                .reads(PACKAGE + "ExchangeImpl", exchange)
                .reads(PACKAGE + "HttpConnection", channel));
        hooks.add(new Hook.Passive(SUBJECT, PACKAGE + "Stream", "sendHeadersAsync", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                connected(self, connection.get(connection.get(self)));
                return null;
            }
        }.reads(PACKAGE + "Stream", connection).reads(PACKAGE + "Http2Connection", connection));
        final Hook.Scope answered = new Hook.Scope() {
            @Override
            public void exit(Object response, boolean threw) throws Exception {
                Outgoing.Attempt attempt = attempts.get(exchange.get(response));
                if (attempt != null && !isUpgrade(response) && attempt.answered((Integer) status.get(response))) {
                    attempts.remove(exchange.get(response));
                }
            }
        };
        hooks.add(new Hook.Passive(SUBJECT, PACKAGE + "Response", "<init>", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                return answered;
            }
        }.reads(PACKAGE + "Response", exchange, status));
    }

    /** A program that takes a body as a stream, as lines or from a publisher has its response early. */
    private void addBodies(List<Hook> hooks) {
        final String reader = PACKAGE + "Http1Response$BodyReader";
        final String stream = PACKAGE + "Stream";
        final String input = PACKAGE + "ResponseSubscribers$HttpResponseInputStream";
        hooks.add(new Hook.Passive(SUBJECT, PACKAGE + "Http1Exchange", "readBodyAsync", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                Request sending = sendings.get(multi.get(exchange.get(self)));
                if (sending != null) {
                    sending.beginBody();
                    readers.put(self, sending);
                }
                return null;
            }
        }.also(stream, "readBodyAsync", "("));
        // The end of the connection is no error for a body of unknown length, which completes meanwhile.
        hooks.add(new Hook.Passive(SUBJECT, reader, "onComplete", "(Ljava/lang/Throwable;") {
            @Override
            Scope enter(Track track, final Object self, final Object failure, Object second) {
                return new Scope() {
                    @Override
                    public void exit(Object result, boolean threw) throws Exception {
                        endBody(exchange.get(outer.get(self)), failure != null);
                    }
                };
            }
        }.also(reader, "onReadError", "(Ljava/lang/Throwable;")
                .also(reader, "close", "(Ljava/lang/Throwable;")
                .reads(reader, outer)
                .reads(PACKAGE + "Http1Response", exchange));
        hooks.add(new Hook.Passive(SUBJECT, stream, "setEndStreamReceived", "()") {
            @Override
            Scope enter(Track track, Object self, Object failure, Object second) {
                endBody(self, failure != null);
                return null;
            }
        }.also(stream, "cancel", "()").also(stream, "completeResponseExceptionally", "(Ljava/lang/Throwable;"));
        hooks.add(new Hook.Passive(SUBJECT, input, "current", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                if (track == null || streams.get(self) == null) {
                    return null;
                }
                ByteBuffer unread = (ByteBuffer) buffer.get(self);
                return unread != null && unread.hasRemaining() ? null : Outgoing.block(track);
            }
        }.reads(input, buffer));
    }

    private void endBody(Object reader, boolean failed) {
        Request sending = readers.get(reader);
        if (sending != null && readers.replace(reader, sending, null)) {
            sending.endBody(failed);
        }
    }

    /** After a switch to HTTP/2 the reply is still to come. */
    private boolean isUpgrade(Object response) throws Exception {
        return status.get(response).equals(101) && !(Boolean) isWebSocket.get(request.get(exchange.get(response)));
    }

    private void begin(Request sending, Object exchange) throws Exception {
        Object message = request.get(exchange);
        URI address = (URI) uri.get(message);
        String origin = Outgoing.origin(address.getScheme(), address.getHost(), address.getPort());
        // As the client writes it, with other characters escaped.
        address = URI.create(address.toASCIIString());
        String query = address.getRawQuery() == null ? "" : "?" + address.getRawQuery();
        String header = header(message, Outgoing.TRACEPARENT);
        sending.endLatest(false, null);
        Outgoing.Attempt attempt = outgoing.new Attempt(
                sending.cause,
                sending.blocks,
                0,
                (String) method.get(message),
                origin,
                address.getRawPath() + query,
                header);
        attempt.state = header == null ? null : header(message, Outgoing.TRACESTATE);
        sending.endLatest(false, attempt);
        attempts.put(exchange, attempt);
        if (attempt.isTraceparentNew) {
            setHeader.get(message, Outgoing.TRACEPARENT, attempt.traceparent);
        }
    }

    /** From the headers as they will be sent. Another agent may add to what {@code headers()} returns. */
    private String header(Object message, String name) throws Exception {
        return (String) ((Optional<?>) firstValue.get(headers.get(message), name)).orElse(null);
    }

    private void connected(Object sender, Object httpConnection) throws Exception {
        Outgoing.Attempt attempt = attempts.get(exchange.get(sender));
        if (attempt != null) {
            Object socket = channel.get(httpConnection);
            attempt.connected(socket instanceof SocketChannel ? ((SocketChannel) socket).socket() : null);
        }
    }
}
