package com.acme.shop;

import io.quarkus.vertx.http.HttpServerStart;
import io.smallrye.mutiny.Uni;
import io.smallrye.mutiny.infrastructure.Infrastructure;
import jakarta.enterprise.event.ObservesAsync;
import jakarta.inject.Inject;
import jakarta.ws.rs.GET;
import jakarta.ws.rs.HeaderParam;
import jakarta.ws.rs.Path;
import java.time.Duration;

@Path("/")
public class Shop {
    /** All requests wait for the one that came first. */
    private final Uni<Integer> shared = Uni.createFrom().item(1).onItem().delayIt().by(Duration.ofMillis(200)).memoize().forFixedDuration(Duration.ofMillis(300));

    @Inject
    Truth truth;

    void started(@ObservesAsync HttpServerStart start) {
        System.out.println("ready " + start.options().getPort());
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

    @GET
    @Path("pool")
    public Uni<String> pool(@HeaderParam("job") int job) {
        return Uni.createFrom().item(truth.first(job)).emitOn(Infrastructure.getDefaultWorkerPool()).map(it -> truth.work(it));
    }
}
