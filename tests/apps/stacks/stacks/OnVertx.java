package stacks;

import io.vertx.core.*;
import io.vertx.core.http.*;
import java.util.ArrayDeque;
import java.util.Queue;

final class OnVertx {
    private static final Vertx VERTX = Vertx.vertx();
    private static final HttpClient CLIENT = VERTX.createHttpClient();
    private static final Queue<Promise<Void>> WAITING = new ArrayDeque<>();
    private static boolean isPermitTaken;
    private static Future<Long> cache;

    static int start() throws Exception {
        VERTX.eventBus().<Integer>consumer("jobs", message -> message.reply(Truth.back("" + message.body())));
        HttpServer server = VERTX.createHttpServer(new HttpServerOptions().setInitialSettings(new Http2Settings().setMaxConcurrentStreams(1000)))
                .requestHandler(OnVertx::serve);
        return server.listen(0, "127.0.0.1").toCompletionStage().toCompletableFuture().get().actualPort();
    }

    private static void serve(HttpServerRequest request) {
        String header = request.getHeader("job");
        if (request.path().equals("/back")) {
            request.response().end(Truth.back(header));
            return;
        }
        int job = Truth.first(header);
        Handler<Object> reply = result -> request.response().end(Truth.work(job));
        switch (request.path()) {
            case "/timer" -> VERTX.setTimer(5, reply::handle);
            case "/blocking" -> VERTX.executeBlocking(() -> Truth.work(job), false).onSuccess(request.response()::end);
            case "/bus" -> VERTX.eventBus().request("jobs", job).onSuccess(reply::handle);
            case "/cache" -> cached().onSuccess(reply::handle);
            case "/cacheMapped" -> cached().map(value -> Truth.work(job)).onSuccess(request.response()::end);
            case "/permit" -> acquire().onSuccess(reply::handle).onSuccess(permit -> VERTX.setTimer(1, id -> release()));
            case "/client" -> CLIENT.request(new RequestOptions().setAbsoluteURI(Main.backend(request.getHeader("url"))).putHeader("job", header))
                    .compose(sent -> sent.send().compose(HttpClientResponse::body))
                    .onSuccess(reply::handle)
                    .onFailure(failure -> request.response().end("failed"));
            case "/http2" -> Future.fromCompletionStage(Main.overHttp2(job), VERTX.getOrCreateContext()).onSuccess(reply::handle);
            case "/never" -> {}
            default -> reply.handle(null);
        }
    }

    /** It has the context of the request that found it stale, and is completed on another thread. */
    private static Future<Long> cached() {
        if (cache == null || cache.isComplete()) {
            cache = VERTX.executeBlocking(() -> {
                Thread.sleep(20);
                return 1L;
            });
        }
        return cache;
    }

    private static Future<Void> acquire() {
        Promise<Void> permit = Promise.promise();
        if (isPermitTaken) {
            WAITING.add(permit);
        } else {
            isPermitTaken = true;
            permit.complete();
        }
        return permit.future();
    }

    private static void release() {
        isPermitTaken = !WAITING.isEmpty();
        if (isPermitTaken) {
            WAITING.poll().complete();
        }
    }
}
