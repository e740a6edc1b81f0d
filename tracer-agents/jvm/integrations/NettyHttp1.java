package java.ajaxtrace;

import java.ajaxtrace.NettyConnections.Connection;
import java.ajaxtrace.NettyConnections.Request;
import java.util.List;

/**
 * Follows requests along Netty's pipelines. It adds no handler, which would miss the connections
 * that are older than the attach.
 *
 * <p>A handler may hold a pipelined request back, and pass it on from another's stack. So a head is
 * known by its identity, and content belongs to the last head that went the same way.
 */
final class NettyHttp1 {
    private static final String NAME = NettyConnections.NAME;

    private final Owners owners;
    private final Subscribers subscribers;
    private final NettyConnections connections;
    private final Type message;
    private final Type head;
    private final Type reply;
    private final Type last;
    private final Type decoder;
    private final Type codec;
    private final Type frame;
    private final Type streamChannel;
    private final Getter handler = new Getter("handler");
    private final Getter name = new Getter("name");
    private final Getter channelOfPipeline = new Getter("channel");
    private final Getter method = new Getter("method");
    private final Getter uri = new Getter("uri");
    private final Getter fields = new Getter("headers");
    private final Getter header = new Getter("get").taking(String.class);
    private final Getter headers = new Getter("getAll").taking(String.class);
    private final Getter status = new Getter("status");
    private final Getter code = new Getter("code");
    private final Getter stream = new Getter("stream");
    private final Getter id = new Getter("id");

    NettyHttp1(Integrations all, String root, NettyConnections shared) {
        owners = all.owners;
        subscribers = all.subscribers;
        connections = shared;
        String http = root + "handler/codec/http/";
        String http2 = root + "handler/codec/http2/";
        String context = root + "channel/AbstractChannelHandlerContext";
        message = new Type(http + "HttpObject");
        head = new Type(http + "HttpRequest");
        reply = new Type(http + "HttpResponse");
        last = new Type(http + "LastHttpContent");
        decoder = new Type(http + "HttpObjectDecoder");
        codec = new Type(http + "HttpServerCodec");
        frame = new Type(http2 + "Http2StreamFrame");
        streamChannel = new Type(http2 + "Http2StreamChannel");

        List<Hook> hooks = all.library("Netty", http + "HttpObjectEncoder", NAME).newVariant();
        hooks.add(connections.opening(passing(context, "fireChannelRead", "(", false), root)
                .reads(root + "channel/ChannelHandlerContext", handler, name)
                .reads(http + "HttpRequest", method, uri, fields)
                .reads(http + "HttpHeaders", header, headers)
                .reads(http2 + "Http2StreamChannel", stream).ifPresent()
                .reads(http2 + "Http2FrameStream", id).ifPresent());
        // A handler with threads of its own is reached so in 4.1. In 4.2 the message is fired again.
        hooks.add(passing(context, "invokeChannelRead", "(Ljava/lang/Object;)", true).optional());
        hooks.add(new Hook.Passive(NAME, http + "HttpObjectEncoder", "encode", "(") {
            @Override
            Scope enter(Track track, Object self, Object at, Object written) throws Exception {
                if (reply.has(written) || last.has(written)) {
                    write(connections.known.get(connections.channel.get(at)), written);
                }
                return null;
            }
        }.reads(http + "HttpResponse", status, fields).reads(http + "HttpResponseStatus", code));
        hooks.add(new Hook.Passive(NAME, root + "channel/DefaultChannelPipeline", "fireChannelInactive", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                final Connection connection = connections.known.remove(channelOfPipeline.get(self));
                // The handlers cancel its requests meanwhile, which is the requests' own work.
                return connection == null ? null : new Scope() {
                    @Override
                    public void exit(Object result, boolean threw) {
                        connection.close();
                    }
                };
            }
        }.reads(root + "channel/DefaultChannelPipeline", channelOfPipeline));
    }

    private Hook passing(String context, String methodName, String descriptorPrefix, final boolean hasReached) {
        return new Hook.Passive(NAME, context, methodName, descriptorPrefix) {
            @Override
            Scope enter(Track track, Object self, Object passed, Object second) throws Exception {
                return message.has(passed) || frame.has(passed) ? pass(track, self, passed, hasReached) : null;
            }
        };
    }

    private Hook.Scope pass(Track track, Object context, Object passed, boolean hasReached) throws Exception {
        Object channel = connections.channel.get(context);
        if (streamChannel.has(channel)) {
            Connection connection = connections.known.get(connections.parent.get(channel));
            Request request = connection == null ? null : connection.at((Integer) id.get(stream.get(channel)));
            return connection == null ? null : Owners.workFor(track, request == null ? null : request.cause, true);
        }
        Connection connection = connections.known.get(channel);
        if (!head.has(passed)) {
            boolean isContent = connection != null && message.has(passed);
            return isContent ? Owners.workFor(track, connection.lastHead(name.get(context), hasReached), true) : null;
        }
        Cause request = owners.of(passed);
        if (request == null && !hasReached && isDecoder(handler.get(context)) && connections.parent.get(channel) != null) {
            return begin(connections.open(channel), name.get(context), passed);
        } else if (connection == null) {
            return null;
        }
        // A handler has made it from the one that it is working on, as the aggregator does.
        if (request == null && (request = Owners.current(track)) != null) {
            owners.assign(passed, request);
        }
        connection.passHead(name.get(context), hasReached, request);
        return Owners.workFor(track, request, true);
    }

    private boolean isDecoder(Object source) {
        return decoder.has(source) || codec.has(source);
    }

    private Hook.Scope begin(final Connection connection, Object source, final Object passed) throws Exception {
        Track track = Session.track();
        if (track == null) {
            return null;
        }
        Cause request = connection.begin(track, 0, new Exchanges.Reader(fields.get(passed), header, headers) {
            @Override
            public void read(Incoming into) throws Exception {
                into.method = method.get(passed);
                into.target = uri.get(passed);
                into.protocol = "HTTP/1";
                connection.describe(into);
            }
        });
        owners.assign(passed, request);
        connection.passHead(source, false, request);
        return subscribers.gathering(track, NettyConnections.bind(track, request));
    }

    private void write(Connection connection, Object written) throws Exception {
        Request request = connection == null ? null : connection.at(0);
        if (request == null) {
            return;
        }
        int given = reply.has(written) ? (Integer) code.get(status.get(written)) : 0;
        if (given == 101 && "h2c".equals(header.get(fields.get(written), "upgrade"))) {
            connection.upgrade();
            return;
        } else if (given == 101 || given >= 200) {
            request.status = given;
        }
        if (given == 101 || request.status != 0 && last.has(written)) {
            connection.finish(0);
        }
    }
}
