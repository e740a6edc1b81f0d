package java.ajaxtrace;

import java.util.List;

/** Jetty 9 to 12. A request is known by its channel, and read at once, as channels are reused. */
@Integration(server = "Jetty", signs = {"qtp", "dw-", "JettyServerThre", "jetty-server"}, packages = "org.eclipse.jetty.")
final class Jetty {
    private static final String NAME = "requests to Jetty";
    private static final String ROOT = "org/eclipse/jetty/";
    private static final String CHANNEL = ROOT + "server/HttpChannel";
    private static final String CHANNEL_12 = ROOT + "server/internal/HttpChannelState";
    private static final String INVOKER = CHANNEL_12 + "$HandlerInvoker";
    private static final String CONTEXT = ROOT + "server/handler/ContextHandler";
    private static final String RUNNABLE = "Ljava/lang/Runnable;";

    private final Exchanges exchanges;
    private final Tasks tasks;
    private final Getter method = new Getter("getMethod");
    private final Getter uri = new Getter("getHttpURI", "getURI");
    private final Getter pathQuery = new Getter("getPathQuery");
    private final Getter version = new Getter("getHttpVersion", "getVersion");
    private final Getter fields = new Getter("getHttpFields", "getFields");
    private final Getter header = new Getter("get").taking(String.class);
    private final Getter headers = new Getter("getValuesList").taking(String.class);
    private final Getter connection = new Getter("getConnection");
    private final Getter metaData = new Getter("getConnectionMetaData");
    private final Getter endPoint = new Getter("getEndPoint");
    private final Getter remote = new Getter("getRemoteSocketAddress", "getRemoteAddress");
    private final Getter local = new Getter("getLocalSocketAddress", "getLocalAddress");
    private final Getter response = new Getter("_response");
    private final Getter committed = new Getter("getCommittedMetaData");
    private final Getter status = new Getter("getStatus");
    private final Getter outer = new Getter("this$0");
    private final Getter components = new Getter("getComponents");

    Jetty(Integrations all) {
        exchanges = all.exchanges;
        tasks = all.tasks;
        all.authors.addMachinery("org.eclipse.jetty.");
        Library library = all.library("Jetty", ROOT + "server/Server", NAME).instead(Exchanges.AT_SERVLETS);
        add12(library.newVariant());
        addUpTo11(library.newVariant());
    }

    private void addUpTo11(List<Hook> hooks) {
        hooks.add(begin(CHANNEL).reads(CHANNEL, endPoint));
        hooks.add(exchanges.binding(NAME, CHANNEL, "handle", "()").sees(Site.SELF));
        // The response's own status can still be changed after it was sent.
        hooks.add(new Hook(NAME, CHANNEL, "onCompleted", "(") {
            @Override
            Scope enter(Track track, Object channel, Object first, Object second) throws Exception {
                finish(track, channel, committed);
                return null;
            }
        }.reads(CHANNEL, committed).reads(ROOT + "http/MetaData$Response", status));
        hooks.add(tasks.submitting(ROOT + "server/AsyncContextState", "start"));
        // What AsyncContext.start is given runs through the context's handler.
        hooks.add(tasks.running(CONTEXT, "handle", "(L" + ROOT + "server/Request;" + RUNNABLE).sees(1));
    }

    private void add12(List<Hook> hooks) {
        hooks.add(begin(CHANNEL_12)
                .reads(CHANNEL_12, metaData)
                .reads(ROOT + "server/ConnectionMetaData", connection)
                .reads(ROOT + "io/Connection", endPoint));
        hooks.add(exchanges.binding(NAME, INVOKER, "run", "()", outer).sees(Site.SELF).reads(INVOKER, outer));
        hooks.add(new Hook(NAME, CHANNEL_12, "completeStream", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                boolean isInvoker = self.getClass().getName().endsWith("$HandlerInvoker");
                finish(track, isInvoker ? outer.get(self) : self, response);
                return null;
            }
        }.or(INVOKER, "completeStream", "(").reads(CHANNEL_12, response).reads(ROOT + "server/Response", status));
        hooks.add(tasks.running(CONTEXT + "$ScopedContext", "run", "(" + RUNNABLE));
        for (String environment : new String[] {"ee10/servlet/", "ee11/servlet/"}) {
            addEnvironment(hooks, ROOT + environment, "ServletChannel", new Getter("getRequest"));
        }
        for (String environment : new String[] {"ee8/nested/", "ee9/nested/"}) {
            addEnvironment(hooks, ROOT + environment, "HttpChannel", new Getter("getCoreRequest"));
            String takesTask = "(L" + ROOT + environment + "Request;" + RUNNABLE;
            hooks.add(tasks.running(ROOT + environment + "ContextHandler", "handle", takesTask).sees(1).ifPresent());
        }
    }

    /** An async servlet's tasks and later dispatches. */
    private void addEnvironment(List<Hook> hooks, String folder, String channel, Getter request) {
        hooks.add(exchanges.binding(NAME, folder + channel, "handle", "()", request, components).sees(Site.SELF).ifPresent()
                .reads(folder + channel, request).ifPresent().reads(ROOT + "server/Request", components));
        hooks.add(tasks.submitting(folder + "AsyncContextState", "start").ifPresent());
    }

    private Hook begin(final String channelClass) {
        final boolean is12 = channelClass.equals(CHANNEL_12);
        return new Hook(NAME, channelClass, "onRequest", "(L" + ROOT + "http/MetaData") {
            @Override
            Scope enter(Track track, Object channel, Object head, Object second) throws Exception {
                Object socket = endPoint.get(is12 ? connection.get(metaData.get(channel)) : channel);
                exchanges.share(channel, exchanges.begin(track, channel, Clock.now(), reader(head, socket)));
                return null;
            }
        }.reads(ROOT + "http/MetaData$Request", method, uri, version, fields)
                .reads(ROOT + "http/HttpURI", pathQuery)
                .reads(ROOT + "http/HttpFields", header, headers)
                .reads(ROOT + "io/EndPoint", remote, local);
    }

    private Exchanges.Reader reader(final Object head, final Object socket) throws Exception {
        return new Exchanges.Reader(fields.get(head), header, headers) {
            @Override
            public void read(Incoming into) throws Exception {
                into.method = method.get(head);
                into.target = pathQuery.get(uri.get(head));
                into.protocol = version.get(head);
                into.isSecure = socket != null && socket.getClass().getName().startsWith("org.eclipse.jetty.io.ssl.");
                into.ends = Ends.of(remote.get(socket), local.get(socket));
            }
        };
    }

    private void finish(Track track, Object channel, Getter reply) throws Exception {
        Cause served = exchanges.withdraw(channel);
        if (served != null) {
            Exchanges.finish(track, served, status.get(reply.get(channel)));
        }
    }
}
