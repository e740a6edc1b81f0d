package java.ajaxtrace;

import java.ajaxtrace.NettyConnections.Connection;
import java.ajaxtrace.NettyConnections.Request;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The streams of Netty's HTTP/2 servers, at the codec that all of its APIs are built on. */
final class NettyHttp2 {
    private static final String NAME = "HTTP/2 " + NettyConnections.NAME;

    private final NettyConnections connections;
    private final Getter outerConnection = new Getter("this$0");
    private final Getter method = new Getter("method");
    private final Getter path = new Getter("path");
    private final Getter status = new Getter("status");
    private final Getter header = new Getter("get").taking(Object.class);
    private final Getter headers = new Getter("getAll").taking(Object.class);
    private final Getter id = new Getter("id");
    private final Getter streamsOf = new Getter("connection");

    /** gRPC's headers take only Netty's own kind of string for a name. */
    private final ClassValue<Map<String, Object>> names = new ClassValue<Map<String, Object>>() {
        @Override
        protected Map<String, Object> computeValue(Class<?> kind) {
            return new ConcurrentHashMap<>();
        }
    };

    NettyHttp2(Integrations all, String root, NettyConnections shared) {
        connections = shared;
        String http2 = root + "handler/codec/http2/";
        String reader = http2 + "DefaultHttp2ConnectionDecoder$FrameReadListener";
        String encoder = http2 + "DefaultHttp2ConnectionEncoder";
        String stream = http2 + "DefaultHttp2Connection$DefaultStream";
        String takesHead = "(L" + root + "channel/ChannelHandlerContext;IL" + http2 + "Http2Headers;";

        List<Hook> hooks = all.library("Netty", encoder, NAME).newVariant();
        hooks.add(connections.opening(new Hook.Passive(NAME, reader, "onHeadersRead", takesHead + "IS") {
            @Override
            Scope enter(Track track, Object context, Object number, Object head) throws Exception {
                return read(track, context, ((Long) number).intValue(), head);
            }
        }.sees(1, 2, 0), root).reads(http2 + "Http2Headers", method, path, header, headers));
        hooks.add(new Hook.Passive(NAME, reader, "onDataRead", "(") {
            @Override
            Scope enter(Track track, Object self, Object context, Object number) throws Exception {
                Connection connection = connections.known.get(connections.channel.get(context));
                return connection == null ? null : workFor(track, connection.at(((Long) number).intValue()));
            }
        }.sees(0, 1));
        hooks.add(new Hook.Passive(NAME, encoder, "writeHeaders", takesHead) {
            @Override
            Scope enter(Track track, Object context, Object number, Object head) throws Exception {
                Connection connection = connections.known.get(connections.channel.get(context));
                Request request = connection == null ? null : connection.at(((Long) number).intValue());
                Object given = request == null || request.status != 0 ? null : status.get(head);
                if (given != null && !given.toString().startsWith("1")) {
                    request.status = Integer.parseInt(given.toString());
                }
                return null;
            }
        }.sees(1, 2, 0).reads(http2 + "Http2Headers", status));
        // A stream knows nothing of its channel. Either of these comes before a stream's end.
        hooks.add(new Hook.Passive(NAME, http2 + "Http2ConnectionHandler", "decode|flush", "(") {
            @Override
            Scope enter(Track track, Object self, Object context, Object second) throws Exception {
                Object channel = connections.channel.get(context);
                if (connections.parent.get(channel) != null && connections.known.get(streamsOf.get(self)) == null) {
                    connections.known.put(streamsOf.get(self), connections.open(channel));
                }
                return null;
            }
        }.reads(http2 + "Http2ConnectionHandler", streamsOf));
        hooks.add(new Hook.Passive(NAME, stream, "closeLocalSide", "()") {
            @Override
            Scope enter(Track track, final Object self, Object first, Object second) throws Exception {
                final Connection connection = connections.known.get(outerConnection.get(self));
                // Its listeners cancel a request that was cut off, which is the request's own work.
                return connection == null ? null : new Scope() {
                    @Override
                    public void exit(Object result, boolean threw) throws Exception {
                        connection.finish((Integer) id.get(self));
                    }
                };
            }
        }.also(stream, "close", "(Ljava/util/Iterator;").reads(stream, outerConnection, id));
    }

    private static Hook.Scope workFor(Track track, Request request) {
        return Owners.workFor(track, request == null ? null : request.cause, true);
    }

    private Hook.Scope read(Track running, Object context, int number, final Object head) throws Exception {
        Object channel = connections.channel.get(context);
        // A client's channel has no parent.
        if (connections.parent.get(channel) == null) {
            return null;
        }
        final Connection connection = connections.open(channel);
        final Object verb = connection.at(number) == null ? method.get(head) : null;
        Track track = verb == null ? null : Session.track();
        if (track == null) {
            return workFor(running, connection.at(number));
        }
        return NettyConnections.bind(track, connection.begin(track, number, new Exchanges.Reader(head, header, headers) {
            @Override
            Object key(String name) throws Exception {
                Map<String, Object> made = names.get(verb.getClass());
                if (!made.containsKey(name)) {
                    made.put(name, verb instanceof String ? name : verb.getClass().getConstructor(CharSequence.class).newInstance(name));
                }
                return made.get(name);
            }

            @Override
            public void read(Incoming into) throws Exception {
                into.method = verb;
                into.target = path.get(head);
                into.protocol = "HTTP/2";
                connection.describe(into);
            }
        }));
    }
}
