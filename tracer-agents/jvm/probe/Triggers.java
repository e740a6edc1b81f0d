package java.ajaxtrace;

/** Names what has set off a call that no request brings, by the frames beneath it. */
final class Triggers {
    /** How the names of classes start, each before what it stands for. The innermost frame decides. */
    private static final String[] KNOWN = {
        "java.util.TimerThread", "scheduled job",
        "java.util.concurrent.ScheduledThreadPoolExecutor$ScheduledFutureTask", "scheduled job",
        "io.undertow.websockets.", "WebSocket message",
        "io.vertx.core.http.impl.WebSocketImplBase", "WebSocket message",
        "io.vertx.core.http.impl.websocket.", "WebSocket message",
        "org.eclipse.jetty.websocket.", "WebSocket message",
        "reactor.netty.http.server.WebsocketServerOperations", "WebSocket message",
        // Reactor's threads run all their tasks as scheduled ones.
        "reactor.core.scheduler.", null,
    };

    private Triggers() {}

    /** Only on the thread that makes the call. */
    static String find() {
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            for (int at = 0; at < KNOWN.length; at += 2) {
                if (frame.getClassName().startsWith(KNOWN[at])) {
                    return KNOWN[at + 1] != null ? KNOWN[at + 1] : ofThread();
                }
            }
        }
        return ofThread();
    }

    private static String ofThread() {
        return ("thread " + nameOf(Thread.currentThread())).trim();
    }

    /** Some programs add a request's URL or its user to the name, so only its first word is kept. */
    static String nameOf(Thread thread) {
        String name = thread.getName();
        int end = 0;
        while (end < name.length() && (Character.isLetterOrDigit(name.charAt(end)) || "-_.#".indexOf(name.charAt(end)) >= 0)) {
            end++;
        }
        return name.substring(0, end);
    }
}
