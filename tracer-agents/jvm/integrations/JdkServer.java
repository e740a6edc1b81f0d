package java.ajaxtrace;

import java.net.URI;
import java.util.List;
import java.util.ListIterator;

/** {@code com.sun.net.httpserver}. A connection has one request at a time, which is known by it. */
@Integration(server = "the JDK's HttpServer", isFallback = true, signs = "HTTP-Dispatcher")
final class JdkServer {
    private static final String NAME = "requests to the JDK's HttpServer";
    private static final String API = "com/sun/net/httpserver/";
    private static final String PACKAGE = "sun/net/httpserver/";

    private final Exchanges exchanges;
    private final Getter handler = new Getter("handler");
    private final Getter rest = new Getter("iter");
    private final Getter inner = new Getter("impl");
    private final Getter connection = new Getter("connection");
    private final Getter method = new Getter("getRequestMethod");
    private final Getter uri = new Getter("getRequestURI");
    private final Getter fields = new Getter("getRequestHeaders");
    private final Getter header = new Getter("getFirst").taking(String.class);
    private final Getter headers = new Getter("get").taking(Object.class);
    private final Getter remote = new Getter("getRemoteAddress");
    private final Getter local = new Getter("getLocalAddress");
    private final Getter status = new Getter("getResponseCode");

    JdkServer(Integrations all) {
        exchanges = all.exchanges;
        List<Hook> hooks = all.partOfJdk(PACKAGE + "ServerImpl", NAME).newVariant();
        hooks.add(new Hook(NAME, API + "Filter$Chain", "doFilter", "(") {
            @Override
            Scope enter(Track track, Object self, Object exchange, Object second) throws Exception {
                boolean isServers = exchange != null && exchange.getClass().getName().startsWith("sun.net.httpserver.");
                // Each filter comes through here again, perhaps on a thread that it has handed the request to.
                return isServers && isFirst(self) ? serve(track, exchange) : null;
            }
        }.reads(API + "Filter$Chain", handler, rest)
                .reads(PACKAGE + "HttpExchangeImpl", inner)
                .reads(PACKAGE + "HttpsExchangeImpl", inner)
                .reads(PACKAGE + "ExchangeImpl", connection, method, uri, fields, remote, local, status)
                .reads(API + "Headers", header, headers));
        // The server makes an event once the reply has been written.
        hooks.add(new Hook.Passive(NAME, PACKAGE + "Event", "<init>", "(") {
            @Override
            Scope enter(Track track, Object self, Object exchange, Object second) throws Exception {
                finish(connection.get(exchange), status.get(exchange));
                return null;
            }
        });
        hooks.add(new Hook.Passive(NAME, PACKAGE + "HttpConnection", "close", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                finish(self, null);
                return null;
            }
        });
    }

    /** Whether this is the server's own call of the chain of the application's filters. */
    private boolean isFirst(Object chain) throws Exception {
        boolean isServers = handler.get(chain).getClass().getName().endsWith("$LinkHandler");
        return isServers && !((ListIterator<?>) rest.get(chain)).hasPrevious();
    }

    private Hook.Scope serve(Track track, final Object exchange) throws Exception {
        final Object own = inner.get(exchange);
        Object key = connection.get(own);
        exchanges.share(key, exchanges.serve(track, key, Clock.now(), new Exchanges.Reader(fields.get(own), header, headers) {
            @Override
            public void read(Incoming into) throws Exception {
                URI address = (URI) uri.get(own);
                into.method = method.get(own);
                into.setTarget(address.getRawPath(), address.getRawQuery());
                into.protocol = "HTTP/1";
                into.isSecure = exchange.getClass().getName().endsWith(".HttpsExchangeImpl");
                into.ends = Ends.of(remote.get(own), local.get(own));
            }
        }));
        return exchanges.bind(track, key);
    }

    private void finish(Object key, Object code) {
        Cause request = exchanges.withdraw(key);
        if (request != null) {
            Exchanges.finish(Session.track(), request, code);
        }
    }
}
