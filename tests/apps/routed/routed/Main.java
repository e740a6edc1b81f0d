package routed;

import io.vertx.core.Vertx;
import io.vertx.ext.web.Router;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.http.server.reactive.ReactorHttpHandlerAdapter;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.reactive.config.EnableWebFlux;
import org.springframework.web.reactive.function.server.RouterFunction;
import org.springframework.web.reactive.function.server.RouterFunctions;
import org.springframework.web.reactive.function.server.ServerResponse;
import org.springframework.web.server.adapter.WebHttpHandlerBuilder;
import reactor.netty.http.server.HttpServer;

/** Serves /users/ann and /teams/red, by WebFlux or by Vert.x Web. */
@EnableWebFlux
@RestController
public class Main {
    @GetMapping("/users/{name}")
    String user() {
        return "ok";
    }

    @Bean
    RouterFunction<ServerResponse> teams() {
        return RouterFunctions.route().GET("/teams/{name}", request -> ServerResponse.ok().bodyValue("ok")).build();
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments[0].equals("vertx")) {
            Vertx vertx = Vertx.vertx();
            Router all = Router.router(vertx), teams = Router.router(vertx);
            all.route().handler(context -> context.next());
            all.get("/users/:name").handler(context -> context.end("ok"));
            teams.get("/:name").handler(context -> context.end("ok"));
            all.route("/teams/*").subRouter(teams);
            vertx.createHttpServer().requestHandler(all).listen(0, "127.0.0.1").onSuccess(it -> System.out.println("ready " + it.actualPort()));
        } else {
            var handler = WebHttpHandlerBuilder.applicationContext(new AnnotationConfigApplicationContext(Main.class)).build();
            System.out.println("ready " + HttpServer.create().host("127.0.0.1").port(0).handle(new ReactorHttpHandlerAdapter(handler)).bindNow().port());
        }
        Thread.sleep(Long.MAX_VALUE);
    }
}
