package stacks;

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.Scanner;
import java.util.concurrent.CompletableFuture;

/** Main STACK REDIS_PORT serves /WAY. A way that makes a request sends it to /back, or to the header "url". */
public final class Main {
    static int port;
    static int redisPort;

    private static final class Http2 {
        static final HttpClient CLIENT = HttpClient.newHttpClient();
    }

    static String backend(String url) {
        return url != null ? url : "http://127.0.0.1:" + port + "/back";
    }

    /** The first upgrades its connection. This client does not tell its streams' numbers, so the URLs differ. */
    static CompletableFuture<HttpResponse<String>> overHttp2(int job) {
        HttpRequest request = HttpRequest.newBuilder(URI.create(backend(null) + "?n=" + job)).header("job", "" + job).build();
        return Http2.CLIENT.sendAsync(request, HttpResponse.BodyHandlers.ofString());
    }

    public static void main(String[] arguments) throws Exception {
        redisPort = Integer.parseInt(arguments[1]);
        port = switch (arguments[0]) {
            case "webflux" -> OnWebFlux.start();
            case "vertx" -> OnVertx.start();
            case "netty" -> OnNetty.start();
            case "undertow" -> OnUndertow.start();
            default -> OnJdk.start();
        };
        System.out.println("ready " + port);
        for (Scanner lines = new Scanner(System.in); lines.hasNextLine(); lines.nextLine()) {
            System.out.println("done " + Truth.BEGUN);
        }
    }
}
