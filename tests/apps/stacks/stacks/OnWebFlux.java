package stacks;

import java.time.Duration;
import java.util.concurrent.atomic.AtomicBoolean;
import org.springframework.http.client.reactive.ReactorClientHttpConnector;
import org.springframework.http.server.reactive.ReactorHttpHandlerAdapter;
import org.springframework.web.reactive.function.client.WebClient;
import org.springframework.web.reactive.function.server.*;
import reactor.core.publisher.*;
import reactor.core.scheduler.Schedulers;
import reactor.netty.http.HttpProtocol;
import reactor.netty.http.client.HttpClient;
import reactor.netty.http.server.HttpServer;
import reactor.netty.resources.ConnectionProvider;

final class OnWebFlux {
    private static final Mono<Long> CACHE = Mono.delay(Duration.ofMillis(20)).cache(Duration.ofMillis(5));
    private static final WebClient CLIENT = WebClient.builder()
            .clientConnector(new ReactorClientHttpConnector(HttpClient.create(
                    ConnectionProvider.builder("few").maxConnections(4).pendingAcquireMaxCount(1000).build())))
            .build();
    private static final Sinks.Many<Runnable> QUEUE = Sinks.many().unicast().onBackpressureBuffer();
    private static final Sinks.Empty<Void> RELEASE = Sinks.empty();
    private static final AtomicBoolean HAS_CONSUMER = new AtomicBoolean();

    static int start() {
        RouterFunction<ServerResponse> routes = RouterFunctions.route(
                RequestPredicates.all(), request -> serve(request).flatMap(ServerResponse.ok()::bodyValue));
        HandlerStrategies strategies = HandlerStrategies.builder().webFilter((exchange, chain) -> {
            String job = exchange.getRequest().getHeaders().getFirst("job");
            return chain.filter(exchange).doFinally(signal -> Truth.last(job));
        }).build();
        return HttpServer.create().host("127.0.0.1").protocol(HttpProtocol.HTTP11, HttpProtocol.H2C)
                .http2Settings(settings -> settings.maxConcurrentStreams(1000))
                .handle(new ReactorHttpHandlerAdapter(RouterFunctions.toHttpHandler(routes, strategies)))
                .bindNow()
                .port();
    }

    private static Mono<String> serve(ServerRequest request) {
        String header = request.headers().firstHeader("job");
        if (request.path().equals("/back")) {
            return Mono.just(Truth.back(header));
        }
        int job = Truth.first(header);
        Mono<?> before = switch (request.path()) {
            case "/elastic" -> Mono.fromCallable(() -> job).subscribeOn(Schedulers.boundedElastic()).publishOn(Schedulers.parallel());
            case "/timer" -> Mono.delay(Duration.ofMillis(5));
            case "/flux" -> Flux.range(0, 3).delayElements(Duration.ofMillis(1)).filter(n -> n == 2).single();
            case "/cache" -> CACHE;
            case "/client" -> CLIENT.get().uri(Main.backend(request.headers().firstHeader("url")))
                    .header("job", header).retrieve().bodyToMono(String.class).defaultIfEmpty("");
            case "/http2" -> Mono.fromFuture(() -> Main.overHttp2(job));
            case "/lettuce" -> Blocking.Lettuce.CONNECTION.reactive().incr("secret-key");
            case "/grpc" -> Mono.create(sink -> Rpc.call(job, sink::success));
            case "/hold" -> Mono.delay(Duration.ofMillis(5))
                    .doOnNext(tick -> RELEASE.asMono().doFinally(signal -> Truth.back(header)).subscribe());
            case "/release" -> Mono.fromCallable(RELEASE::tryEmitEmpty);
            case "/never" -> Mono.never();
            case "/queue" -> null;
            default -> Mono.just(0);
        };
        return before == null ? enqueue(job) : before.map(result -> Truth.work(job)).onErrorReturn("failed");
    }

    /** The first request starts the consumer, and is still open while that does the others' work. */
    private static Mono<String> enqueue(int job) {
        if (!HAS_CONSUMER.getAndSet(true)) {
            QUEUE.asFlux().publishOn(Schedulers.parallel()).subscribe(Runnable::run);
        }
        Sinks.One<String> done = Sinks.one();
        synchronized (QUEUE) {
            QUEUE.tryEmitNext(() -> done.tryEmitValue(Truth.work(job))).orThrow();
        }
        return done.asMono().delayElement(Duration.ofMillis(100));
    }
}
