package com.acme.shop;

import io.quarkus.vertx.http.HttpServerStart;
import io.smallrye.mutiny.Uni;
import io.smallrye.mutiny.infrastructure.Infrastructure;
import io.smallrye.mutiny.operators.multi.processors.BroadcastProcessor;
import io.smallrye.mutiny.operators.multi.processors.UnicastProcessor;
import jakarta.enterprise.event.ObservesAsync;
import jakarta.inject.Inject;
import jakarta.ws.rs.GET;
import jakarta.ws.rs.HeaderParam;
import jakarta.ws.rs.Path;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicBoolean;

@Path("/")
public class Shop {
    /** All requests wait for the one that came first. */
    private final Uni<Integer> shared = Uni.createFrom().item(1).onItem().delayIt().by(Duration.ofMillis(200)).memoize().forFixedDuration(Duration.ofMillis(300));

    private final BroadcastProcessor<Integer> news = BroadcastProcessor.create();
    private final UnicastProcessor<Runnable> jobs = UnicastProcessor.create();
    private final AtomicBoolean hasConsumer = new AtomicBoolean();

    @Inject
    Truth truth;

    void started(@ObservesAsync HttpServerStart start) {
        System.out.println("ready " + start.options().getPort());
    }

    @GET
    @Path("users/{name}")
    public String user() {
        return "ok";
    }

    @GET
    @Path("plain")
    public String plain(@HeaderParam("job") int job) {
        return truth.work(truth.first(job));
    }

    @GET
    @Path("blocking")
    public String blocking(@HeaderParam("job") int job) {
        return truth.work(truth.first(job));
    }

    @GET
    @Path("direct")
    public Uni<String> direct(@HeaderParam("job") int job) {
        return Uni.createFrom().item(truth.first(job)).map(it -> truth.work(it));
    }

    @GET
    @Path("timer")
    public Uni<String> timer(@HeaderParam("job") int job) {
        return Uni.createFrom().item(truth.first(job)).onItem().delayIt().by(Duration.ofMillis(20)).map(it -> truth.work(it));
    }

    @GET
    @Path("cache")
    public Uni<String> cache(@HeaderParam("job") int job) {
        truth.first(job);
        return shared.map(it -> truth.work(job));
    }

    /** Each request hears of whichever is the first to tell. */
    @GET
    @Path("broadcast")
    public Uni<String> broadcast(@HeaderParam("job") int job) {
        truth.first(job);
        Uni<String> heard = news.select().first().map(it -> truth.work(job)).toUni();
        Uni<Integer> told = Uni.createFrom().item(job).onItem().delayIt().by(Duration.ofMillis(20)).invoke(this::tell);
        return Uni.combine().all().unis(heard, told).with((reply, ignored) -> reply);
    }

    private synchronized void tell(int job) {
        news.onNext(job);
    }

    /** The first request starts the consumer, and is still open while that does the others' work. */
    @GET
    @Path("queue")
    public Uni<String> queue(@HeaderParam("job") int job) {
        truth.first(job);
        if (!hasConsumer.getAndSet(true)) {
            jobs.emitOn(Infrastructure.getDefaultWorkerPool()).subscribe().with(Runnable::run);
        }
        return Uni.createFrom().<String>emitter(done -> jobs.onNext(() -> done.complete(truth.work(job))))
                .onItem().delayIt().by(Duration.ofMillis(100));
    }

    @GET
    @Path("pool")
    public Uni<String> pool(@HeaderParam("job") int job) {
        return Uni.createFrom().item(truth.first(job)).emitOn(Infrastructure.getDefaultWorkerPool()).map(it -> truth.work(it));
    }
}
