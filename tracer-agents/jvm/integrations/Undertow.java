package java.ajaxtrace;

import java.util.List;

/** Undertow's servlet deployments. A request is known by its exchange. */
@Integration(
        server = "Undertow",
        part = "Undertow's servlets",
        signs = {"undertow-servlet", "io.undertow.undertow-servlet"},
        packages = "io.undertow.")
final class Undertow {
    private static final String NAME = "requests to Undertow";
    private static final String HANDLER = "io/undertow/servlet/handlers/ServletInitialHandler";
    private static final String EXCHANGE = "io/undertow/server/HttpServerExchange";
    private static final String TAKES_EXCHANGE = "(L" + EXCHANGE + ";";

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
    private final Getter status = new Getter("getStatusCode");

    Undertow(Integrations all) {
        final Exchanges exchanges = all.exchanges;
        List<Hook> hooks = all.library("Undertow", HANDLER, NAME).instead(Exchanges.AT_SERVLETS).newVariant();
        hooks.add(new Hook(NAME, HANDLER, "handleRequest", TAKES_EXCHANGE) {
            @Override
            Scope enter(Track track, Object self, Object exchange, Object second) throws Exception {
                if (!exchanges.isShared(exchange)) {
                    exchanges.share(exchange, exchanges.begin(track, exchange, Clock.now(), reader(exchange)));
                }
                return null;
            }
        }.reads(EXCHANGE, method, uri, query, protocol, scheme, fields, connection)
                .reads("io/undertow/util/HeaderMap", header, headers)
                .reads("io/undertow/server/ServerConnection", remote, local));
        // Despite its name, it also runs each async dispatch.
        hooks.add(exchanges.binding(NAME, HANDLER, "handleFirstRequest", TAKES_EXCHANGE));
        hooks.add(new Hook.Passive("ends of " + NAME, EXCHANGE, "invokeExchangeCompleteListeners", "()") {
            @Override
            Scope enter(Track track, Object exchange, Object first, Object second) throws Exception {
                long id = exchanges.withdraw(exchange);
                if (id != 0) {
                    Exchanges.finish(Session.track(), id, status.get(exchange));
                }
                return null;
            }
        }.reads(EXCHANGE, status));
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
