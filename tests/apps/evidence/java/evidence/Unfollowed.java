package evidence;

import java.io.IOException;
import org.glassfish.grizzly.http.server.HttpHandler;
import org.glassfish.grizzly.http.server.HttpServer;
import org.glassfish.grizzly.http.server.NetworkListener;
import org.glassfish.grizzly.http.server.Request;
import org.glassfish.grizzly.http.server.Response;

/** A server whose requests ajaxtrace does not follow. */
public final class Unfollowed {
    static int start() throws IOException {
        HttpServer server = new HttpServer();
        server.addListener(new NetworkListener("grizzly", "127.0.0.1", 0));
        server.getServerConfiguration().addHttpHandler(new HttpHandler() {
            @Override
            public void service(Request request, Response response) {
                response.setStatus(204);
            }
        });
        server.start();
        return server.getListener("grizzly").getPort();
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready " + start());
        Thread.currentThread().join();
    }
}
