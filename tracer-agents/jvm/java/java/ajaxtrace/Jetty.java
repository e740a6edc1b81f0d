package java.ajaxtrace;

import java.util.List;

/** Jetty 9 to 12. A request is known by its channel, and read at once, as channels are reused. */
final class Jetty {
    private static final String NAME = "requests to Jetty";
    private static final String CHANNEL = "org/eclipse/jetty/server/HttpChannel";
    private static final String CHANNEL_12 = "org/eclipse/jetty/server/internal/HttpChannelState";

    private final Exchanges exchanges;
    private final Getter method = new Getter("getMethod");
    private final Getter uri = new Getter("getHttpURI", "getURI");
    private final Getter pathQuery = new Getter("getPathQuery");
    private final Getter version = new Getter("getHttpVersion");
    private final Getter fields = new Getter("getHttpFields", "getFields");
    private final Getter header = new Getter("get").taking(String.class);
    private final Getter connection = new Getter("getConnection");
    private final Getter metaData = new Getter("getConnectionMetaData");
    private final Getter endPoint = new Getter("getEndPoint");
    private final Getter remote = new Getter("getRemoteSocketAddress", "getRemoteAddress");
    private final Getter local = new Getter("getLocalSocketAddress", "getLocalAddress");
    private final Getter response = new Getter("_response");
    private final Getter status = new Getter("getStatus");
    private final Getter outer = new Getter("this$0");
    private final Getter request = new Getter("getRequest");
    private final Getter components = new Getter("getComponents");

    private Jetty(Exchanges exchanges) {
        this.exchanges = exchanges;
    }

    static void addHooks(List<Hook> hooks, Exchanges exchanges, Tasks tasks) {
        Jetty jetty = new Jetty(exchanges);
        jetty.addUpTo11(hooks);
        jetty.add12(hooks);
        addAsyncTasks(hooks, tasks);
    }

    /** What {@code AsyncContext.start} is given runs through the context's handler. */
    private static void addAsyncTasks(List<Hook> hooks, final Tasks tasks) {
        String handler = "org/eclipse/jetty/server/handler/ContextHandler";
        hooks.add(tasks.submitting("org/eclipse/jetty/*/AsyncContextState", "start"));
        hooks.add(new Hook.Passive(Tasks.SUBJECT, handler + "$ScopedContext", "run", "(Ljava/lang/Runnable;") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                return tasks.takeUpIfWaiting(track, first instanceof Runnable ? first : second);
            }
        }.also(handler, "handle", "(Lorg/eclipse/jetty/server/Request;Ljava/lang/Runnable;"));
    }

    private void addUpTo11(List<Hook> hooks) {
        hooks.add(begin(CHANNEL));
        hooks.add(exchanges.new Binding(NAME, CHANNEL, "handle", "()") {
            @Override
            Object key(Object self, Object first) {
                return self;
            }
        });
        hooks.add(finish(CHANNEL, "onCompleted"));
    }

    private void add12(List<Hook> hooks) {
        hooks.add(begin(CHANNEL_12));
        hooks.add(exchanges.new Binding(NAME, CHANNEL_12 + "$HandlerInvoker", "run", "()") {
            @Override
            Object key(Object self, Object first) throws Exception {
                return outer.get(self);
            }
        });
        // An async servlet's later dispatches.
        for (String environment : new String[] {"ee10", "ee11"}) {
            String channel = "org/eclipse/jetty/" + environment + "/servlet/ServletChannel";
            hooks.add(exchanges.new Binding(NAME, channel, "handle", "()") {
                @Override
                Object key(Object self, Object first) throws Exception {
                    return components.get(request.get(self));
                }
            });
        }
        hooks.add(finish(CHANNEL_12, "completeStream"));
    }

    private Hook begin(final String channelClass) {
        return new Hook(NAME, channelClass, "onRequest", "(Lorg/eclipse/jetty/http/MetaData") {
            @Override
            Scope enter(Track track, final Object channel, final Object head, Object second)
                    throws Exception {
                long id = exchanges.begin(track, channel, Clock.now(), new Exchanges.Reader() {
                    @Override
                    public Object traceparent() throws Exception {
                        return Incoming.traceparent(header, fields.get(head));
                    }

                    @Override
                    public void read(Incoming into) throws Exception {
                        boolean is12 = channelClass.equals(CHANNEL_12);
                        Object holder = is12 ? connection.get(metaData.get(channel)) : channel;
                        Jetty.this.read(head, endPoint.get(holder), into);
                    }
                });
                exchanges.share(channel, id);
                return null;
            }
        };
    }

    private void read(Object head, Object socket, Incoming into) throws Exception {
        into.method = method.get(head);
        into.target = pathQuery.get(uri.get(head));
        into.protocol = version.get(head);
        into.setSocket(remote.get(socket), local.get(socket));
    }

    private Hook finish(String channelClass, String methodName) {
        return new Hook(NAME, channelClass, methodName, "(") {
            @Override
            Scope enter(Track track, Object channel, Object first, Object second) throws Exception {
                long id = exchanges.withdraw(channel);
                if (id != 0) {
                    Exchanges.finish(track, id, status.get(response.get(channel)));
                }
                return null;
            }
        };
    }
}
