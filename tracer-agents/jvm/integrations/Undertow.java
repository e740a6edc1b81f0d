package java.ajaxtrace;

import java.ajaxtrace.Authors.Author;
import java.util.List;

/** Undertow, with servlets or without. A request is known by its exchange. */
@Integration(server = "Undertow", signs = {"XNIO-", "undertow-core", "io.undertow.undertow-core"}, packages = "io.undertow.")
final class Undertow {
    private static final String NAME = "requests to Undertow";
    private static final String CONNECTORS = "io/undertow/server/Connectors";
    private static final String EXCHANGE = "io/undertow/server/HttpServerExchange";
    private static final String THREADS = "org/jboss/threads/";

    /** So that a later dispatch of a request that {@code --one-in} left out does not draw again. */
    private final Identities<Boolean> passedOver = new Identities<>(null);

    private final Getter isComplete = new Getter("isComplete");
    private final Getter method = new Getter("getRequestMethod");
    private final Getter uri = new Getter("getRequestURI");
    private final Getter query = new Getter("getQueryString");
    private final Getter protocol = new Getter("getProtocol");
    private final Getter scheme = new Getter("getRequestScheme");
    private final Getter fields = new Getter("getRequestHeaders");
    private final Getter header = new Getter("getFirst").taking(String.class);
    private final Getter headers = new Getter("get").taking(String.class);
    private final Getter connection = new Getter("getConnection");
    private final Getter remote = new Getter("getPeerAddress");
    private final Getter local = new Getter("getLocalAddress");
    private final Getter delegate = new Getter("delegate");
    private final Getter status = new Getter("getStatusCode");

    Undertow(Integrations all) {
        final Exchanges exchanges = all.exchanges;
        List<Hook> hooks = all.library("Undertow", CONNECTORS, NAME).instead(Exchanges.AT_SERVLETS).newVariant();
        // Each dispatch comes through here, on whichever thread.
        hooks.add(new Hook(NAME, CONNECTORS, "executeRootHandler", "(") {
            @Override
            Scope enter(Track track, Object self, Object handler, Object exchange) throws Exception {
                if (!exchanges.isShared(exchange) && passedOver.get(exchange) == null && !(Boolean) isComplete.get(exchange)) {
                    Cause request = exchanges.begin(track, null, Clock.now(), reader(exchange));
                    exchanges.share(exchange, request);
                    if (request == null) {
                        passedOver.put(exchange, Boolean.TRUE);
                    }
                }
                return exchanges.bind(track, exchange);
            }
        }.evenIfStatic()
                .reads(EXCHANGE, isComplete, method, uri, query, protocol, scheme, fields, connection)
                .reads("io/undertow/util/HeaderMap", header, headers)
                .reads("io/undertow/server/ServerConnection", remote, local));
        hooks.add(new Hook.Passive("ends of " + NAME, EXCHANGE, "invokeExchangeCompleteListeners", "()") {
            @Override
            Scope enter(Track track, Object exchange, Object first, Object second) throws Exception {
                passedOver.remove(exchange);
                Cause request = exchanges.withdraw(exchange);
                if (request != null) {
                    Exchanges.finish(Session.track(), request, status.get(exchange));
                }
                return null;
            }
        }.reads(EXCHANGE, status));
        hooks.add(exchanges.binding(NAME, "io/undertow/servlet/spec/ServletContextImpl", "invokeRunnable", "(").ifPresent());
        addWorkers(all.library("JBoss Threads", THREADS + "EnhancedQueueExecutor", "work that is handed to Undertow's workers").newVariant(), all.tasks);
    }

    /** A task that is dispatched within a handler is submitted once that has returned. */
    private void addWorkers(List<Hook> hooks, final Tasks tasks) {
        hooks.add(new Hook.Passive(Tasks.SUBJECT, EXCHANGE, "dispatch", "(Ljava/util/concurrent/Executor;Ljava/lang/Runnable;") {
            @Override
            Scope enter(Track track, Object self, Object executor, Object task) throws Exception {
                if (executor == null && task != null && Tasks.isInFlow(track) && tasks.authors.of(task) == Author.APPLICATION) {
                    tasks.submit(track, task);
                }
                return null;
            }
        }.ifPresent());
        hooks.add(new Hook.Passive(Tasks.SUBJECT, THREADS + "EnhancedQueueExecutor$Task", "run", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                return tasks.takeUpIfWaiting(track, delegate.get(self));
            }
        }.ifPresent().also(THREADS + "ContextClassLoaderSavingRunnable", "run", "()")
                .reads(THREADS + "ContextClassLoaderSavingRunnable", delegate));
    }

    private Exchanges.Reader reader(final Object exchange) throws Exception {
        return new Exchanges.Reader(fields.get(exchange), header, headers) {
            @Override
            public void read(Incoming into) throws Exception {
                Object parameters = query.get(exchange);
                into.method = method.get(exchange);
                into.setTarget(uri.get(exchange), "".equals(parameters) ? null : parameters);
                into.protocol = protocol.get(exchange);
                into.isSecure = "https".equals(scheme.get(exchange));
                Object socket = connection.get(exchange);
                into.ends = Ends.of(remote.get(socket), local.get(socket));
            }
        };
    }
}
