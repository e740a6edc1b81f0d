package stacks;

import io.undertow.Undertow;
import io.undertow.server.HttpHandler;
import io.undertow.server.handlers.BlockingHandler;
import java.net.InetSocketAddress;
import java.util.Map;

/** With no servlets. */
final class OnUndertow {
    static int start() {
        HttpHandler serve = exchange -> {
            var headers = exchange.getRequestHeaders();
            exchange.getResponseSender().send(Blocking.serve(exchange.getRequestPath(), headers.getFirst("job"), headers.getFirst("url")));
        };
        HttpHandler dispatching = exchange -> {
            int job = Truth.first(exchange.getRequestHeaders().getFirst("job"));
            Runnable reply = () -> exchange.getResponseSender().send(Truth.work(job));
            exchange.dispatch(reply);
        };
        HttpHandler onWorker = new BlockingHandler(serve);
        Undertow server = Undertow.builder()
                .addHttpListener(0, "127.0.0.1")
                .setHandler(exchange -> Map.of("/back", serve, "/task", dispatching).getOrDefault(exchange.getRequestPath(), onWorker).handleRequest(exchange))
                .build();
        server.start();
        return ((InetSocketAddress) server.getListenerInfo().get(0).getAddress()).getPort();
    }
}
