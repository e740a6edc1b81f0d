package sockets;

import io.vertx.core.Vertx;
import jakarta.websocket.OnMessage;
import jakarta.websocket.server.ServerEndpoint;
import java.nio.file.Files;
import java.util.Scanner;
import org.apache.catalina.Context;
import org.apache.catalina.servlets.DefaultServlet;
import org.apache.catalina.startup.Tomcat;
import org.apache.tomcat.websocket.server.WsSci;
import reactor.netty.http.server.HttpServer;

/** Tomcat, Vert.x and Reactor Netty each send back what comes over a WebSocket. It prints their ports. */
public final class Main {
    @ServerEndpoint("/chat")
    public static final class Chat {
        @OnMessage
        public String inTomcat(String text) {
            return text;
        }
    }

    static String inVertx(String text) {
        return text;
    }

    static String inReactor(String text) {
        return text;
    }

    static int tomcat() throws Exception {
        Tomcat tomcat = new Tomcat();
        tomcat.setBaseDir(Files.createDirectories(java.nio.file.Path.of("tomcat")).toString());
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        Context context = tomcat.addContext("", null);
        context.addServletContainerInitializer(new WsSci(), java.util.Set.of(Chat.class));
        Tomcat.addServlet(context, "default", new DefaultServlet());
        context.addServletMappingDecoded("/", "default");
        tomcat.start();
        return tomcat.getConnector().getLocalPort();
    }

    public static void main(String[] arguments) throws Exception {
        int vertx = Vertx.vertx().createHttpServer()
                .webSocketHandler(socket -> socket.textMessageHandler(text -> socket.writeTextMessage(inVertx(text))))
                .listen(0, "127.0.0.1").toCompletionStage().toCompletableFuture().get().actualPort();
        int reactor = HttpServer.create().host("127.0.0.1")
                .route(routes -> routes.ws("/chat", (in, out) -> out.sendString(in.receive().asString().map(Main::inReactor))))
                .bindNow().port();
        System.out.println("ready " + tomcat() + " " + vertx + " " + reactor);
        new Scanner(System.in).hasNextLine();
    }
}
