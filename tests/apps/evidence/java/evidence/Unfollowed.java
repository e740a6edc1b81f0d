package evidence;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;

/** A server whose requests ajaxtrace does not follow. */
public final class Unfollowed {
    static int start() throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 300);
        server.createContext("/", exchange -> {
            exchange.sendResponseHeaders(204, -1);
            exchange.close();
        });
        server.start();
        return server.getAddress().getPort();
    }

    public static void main(String[] arguments) throws IOException {
        System.out.println("ready " + start());
    }
}
