package java.ajaxtrace;

/** Ktor on Netty, which starts each request's coroutine in a task. {@link Kotlin} follows it from there. */
@Integration(packages = "io.ktor.")
final class Ktor {
    private static final String HANDLER = "io/ktor/server/netty/http1/NettyHttp1Handler";

    Ktor(Integrations all) {
        all.authors.addSingleJobs("io.ktor.server.netty.http1.NettyHttp1Handler$", "io.ktor.server.netty.http2.NettyHttp2Handler$");
        all.library("Ktor", HANDLER, "the requests of Ktor's pipelined calls")
                .newVariant()
                .add(all.owners.handling(HANDLER, "handleRequest").sees(1));
    }
}
