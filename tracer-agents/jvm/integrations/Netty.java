package java.ajaxtrace;

import java.ajaxtrace.Authors.Author;
import java.util.List;

/** Servers that are built on Netty, such as WebFlux, Vert.x and gRPC, and the tasks of its event loops. */
@Integration(
        server = "Netty",
        isFallback = true,
        signs = {
            "epollEventLoop", "eventLoopGroupP", "grpc-default-bo", "grpc-nio-boss", "multiThreadIoEv", "nioEventLoop", "reactor-http-",
            "vert.x-acceptor", "netty-codec-http",
        },
        packages = "io.netty.")
final class Netty {
    private static final String ROOT = "io/netty/";
    private static final String IN_GRPC = "io/grpc/netty/shaded/" + ROOT;
    private static final String CONCURRENT = ROOT + "util/concurrent/";

    Netty(Integrations all) {
        NettyConnections connections = new NettyConnections(all.exchanges);
        new NettyHttp1(all, ROOT, connections);
        new NettyHttp2(all, ROOT, connections);
        new NettyHttp2(all, IN_GRPC, connections);
        addTasks(all.library("Netty", CONCURRENT + "EventExecutor", "work that is handed to Netty's loops").newVariant(), all.tasks);
    }

    /** The loop's own {@code run} never returns, and Netty's own tasks serve everybody. */
    private static void addTasks(List<Hook> hooks, final Tasks tasks) {
        hooks.add(new Hook.Passive(Tasks.SUBJECT, CONCURRENT + "SingleThreadEventExecutor", "offerTask", "(") {
            @Override
            Scope enter(Track track, Object self, Object task, Object second) throws Exception {
                if (tasks.authors.ofClass(task) != Author.LIBRARY) {
                    tasks.submit(track, task);
                }
                return null;
            }
        });
        // Before 4.1.75 there is only the second, which later calls the first.
        hooks.add(new Hook.Passive(Tasks.SUBJECT, CONCURRENT + "AbstractEventExecutor", "runTask|safeExecute", "(") {
            @Override
            Scope enter(Track track, Object self, Object task, Object second) {
                return tasks.authors.ofClass(task) == Author.LIBRARY ? null : tasks.takeUpIfWaiting(track, task);
            }
        }.evenIfStatic());
        // What is submitted or scheduled gets one of these.
        hooks.add(new Hook.Passive(Tasks.SUBJECT, CONCURRENT + "PromiseTask", "<init>", "(") {
            @Override
            Scope enter(Track track, Object self, Object executor, Object work) throws Exception {
                Cause cause = tasks.causeOf(track, work);
                return cause == Cause.UNKNOWN ? null : tasks.assigning(cause);
            }
        });
        hooks.add(tasks.running(CONCURRENT + "PromiseTask", "runTask", "()").sees(Site.SELF));
    }
}
