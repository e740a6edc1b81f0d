package java.ajaxtrace;

import java.util.List;

/** Ktor on Netty, which starts each request's coroutine in a task. {@link Kotlin} follows it from there. */
@Integration(packages = "io.ktor.")
final class Ktor {
    private static final String PACKAGE = "io/ktor/server/netty/";
    private static final String HANDLER = PACKAGE + "http1/NettyHttp1Handler";

    Ktor(Integrations all) {
        all.authors.addSingleJobs("io.ktor.server.netty.http1.NettyHttp1Handler$", "io.ktor.server.netty.http2.NettyHttp2Handler$");
        List<Hook> hooks = all.library("Ktor", HANDLER, "the requests of Ktor's calls").newVariant();
        hooks.add(all.owners.handling(HANDLER, "handleRequest").sees(1));
        // Earlier releases pass the call to another thread in a task of Netty's own.
        hooks.add(all.owners.making(PACKAGE + "NettyApplicationCall"));
        hooks.add(all.owners.handling(PACKAGE + "NettyApplicationCallHandler", "handleRequest").sees(1).optional().ifPresent());
    }
}
