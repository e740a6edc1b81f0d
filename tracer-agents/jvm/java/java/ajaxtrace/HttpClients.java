package java.ajaxtrace;

import java.net.URI;
import java.nio.channels.SocketChannel;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiConsumer;

/**
 * Requests by {@code java.net.http}. Its {@code MultiExchange} is one call of {@code send}, with an
 * {@code Exchange} for each attempt.
 */
final class HttpClients {
    private static final String SUBJECT = "requests by java.net.http";
    private static final String PACKAGE = "jdk/internal/net/http/";

    private final Outgoing outgoing;
    private final Identities<Sending> sendings = new Identities<>("some " + SUBJECT);
    private final Identities<Outgoing.Attempt> attempts = new Identities<>("some " + SUBJECT);

    /** By the root under which a thread waits in {@code send}. */
    private final Identities<Sending> blocking = new Identities<>("some " + SUBJECT);

    private final Getter multi = new Getter("multi");
    private final Getter request = new Getter("request");
    private final Getter method = new Getter("method");
    private final Getter uri = new Getter("uri");
    private final Getter headers = new Getter("headers");
    private final Getter firstValue = new Getter("firstValue").taking(String.class);
    private final Getter setHeader = new Getter("setSystemHeader").taking(String.class, String.class);
    private final Getter http1Exchange = new Getter("http1Exchange");
    private final Getter exchange = new Getter("exchange");
    private final Getter connection = new Getter("connection");
    private final Getter channel = new Getter("channel");
    private final Getter status = new Getter("statusCode");

    private static final class Sending implements BiConsumer<Object, Throwable> {
        final long cause;
        final boolean blocks;
        private Outgoing.Attempt latest;

        Sending(long cause, boolean blocks) {
            this.cause = cause;
            this.blocks = blocks;
        }

        synchronized void endLatest(boolean failed, Outgoing.Attempt next) {
            if (latest != null) {
                latest.completed(failed);
            }
            latest = next;
        }

        @Override
        public void accept(Object response, Throwable failure) {
            endLatest(failure != null, null);
        }
    }

    private HttpClients(Outgoing outgoing) {
        this.outgoing = outgoing;
    }

    static void addHooks(List<Hook> hooks, Outgoing outgoing) {
        HttpClients clients = new HttpClients(outgoing);
        clients.addSending(hooks);
        clients.addAttempts(hooks);
    }

    /** The client's own tasks serve all its requests, so the thread steps out of its flow. */
    private void addSending(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, PACKAGE + "HttpClientImpl", "send", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                if (track == null || track.top == null) {
                    return null;
                }
                final Sending sending = new Sending(track.handOff(), true);
                final Path waiting = Outgoing.block(track);
                blocking.put(waiting, sending);
                return new Scope() {
                    @Override
                    public void exit(Object result, boolean threw) {
                        sending.endLatest(threw, null);
                        waiting.exit(result, threw);
                    }
                };
            }
        });
        hooks.add(new Hook.Passive(SUBJECT, PACKAGE + "MultiExchange", "responseAsync", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                if (track == null) {
                    return null;
                }
                final Sending sending =
                        track.top == null ? blocking.remove(track.innermost()) : new Sending(track.handOff(), false);
                if (sending == null) {
                    return null;
                }
                sendings.put(self, sending);
                final Path away = track.takeUp(0);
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
                Sending sending = sendings.get(multi.get(self));
                if (sending != null) {
                    begin(sending, self);
                }
                return null;
            }
        });
        hooks.add(new Hook.Passive(SUBJECT, PACKAGE + "Http1Request", "headers", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                connected(http1Exchange.get(self), connection.get(self));
                return null;
            }
        });
        hooks.add(new Hook.Passive(SUBJECT, PACKAGE + "Stream", "sendHeadersAsync", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                connected(self, connection.get(connection.get(self)));
                return null;
            }
        });
        final Hook.Scope answered = new Hook.Scope() {
            @Override
            public void exit(Object response, boolean threw) throws Exception {
                Outgoing.Attempt attempt = attempts.get(exchange.get(response));
                if (attempt != null && attempt.answered((Integer) status.get(response))) {
                    attempts.remove(exchange.get(response));
                }
            }
        };
        hooks.add(new Hook.Passive(SUBJECT, PACKAGE + "Response", "<init>", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                return answered;
            }
        });
    }

    private void begin(Sending sending, Object exchange) throws Exception {
        Object message = request.get(exchange);
        URI address = (URI) uri.get(message);
        String origin = Outgoing.origin(address.getScheme(), address.getHost(), address.getPort());
        // As the client writes it, with other characters escaped.
        address = URI.create(address.toASCIIString());
        String query = address.getRawQuery() == null ? "" : "?" + address.getRawQuery();
        Optional<?> header = (Optional<?>) firstValue.get(headers.get(message), Outgoing.TRACEPARENT);
        sending.endLatest(false, null);
        Outgoing.Attempt attempt = outgoing.new Attempt(
                sending.cause,
                sending.blocks,
                (String) method.get(message),
                origin,
                address.getRawPath() + query,
                (String) header.orElse(null));
        sending.endLatest(false, attempt);
        attempts.put(exchange, attempt);
        if (attempt.isTraceparentNew) {
            setHeader.get(message, Outgoing.TRACEPARENT, attempt.traceparent);
        }
    }

    private void connected(Object sender, Object httpConnection) throws Exception {
        Outgoing.Attempt attempt = attempts.get(exchange.get(sender));
        if (attempt != null) {
            Object socket = channel.get(httpConnection);
            attempt.connected(socket instanceof SocketChannel ? ((SocketChannel) socket).socket() : null);
        }
    }
}
