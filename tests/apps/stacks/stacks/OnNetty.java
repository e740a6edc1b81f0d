package stacks;

import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.Unpooled;
import io.netty.channel.*;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.handler.codec.http.*;
import io.netty.util.concurrent.*;
import java.net.InetSocketAddress;
import java.util.concurrent.TimeUnit;

/** Requests are aggregated, and handled on threads that are not their channels'. */
final class OnNetty extends SimpleChannelInboundHandler<FullHttpRequest> {
    private static final EventExecutorGroup HANDLERS = new DefaultEventExecutorGroup(2);

    static int start() throws Exception {
        ServerBootstrap server = new ServerBootstrap().group(new NioEventLoopGroup(2)).channel(NioServerSocketChannel.class);
        server.childHandler(new ChannelInitializer<>() {
            protected void initChannel(Channel channel) {
                channel.pipeline().addLast(new HttpServerCodec(), new HttpObjectAggregator(1000)).addLast(HANDLERS, new OnNetty());
            }
        });
        return ((InetSocketAddress) server.bind("127.0.0.1", 0).sync().channel().localAddress()).getPort();
    }

    protected void channelRead0(ChannelHandlerContext context, FullHttpRequest request) {
        int job = Truth.first(request.headers().get("job"));
        Runnable reply = () -> {
            var body = Unpooled.wrappedBuffer(Truth.work(job).getBytes());
            HttpResponse response = new DefaultFullHttpResponse(HttpVersion.HTTP_1_1, HttpResponseStatus.OK, body);
            HttpUtil.setContentLength(response, body.readableBytes());
            context.writeAndFlush(response);
        };
        switch (request.uri()) {
            case "/execute" -> context.channel().eventLoop().execute(reply);
            case "/timer" -> context.executor().schedule(reply, 5, TimeUnit.MILLISECONDS);
            case "/never" -> {}
            default -> reply.run();
        }
    }
}
