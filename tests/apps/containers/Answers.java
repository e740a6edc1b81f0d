package app;

import jakarta.servlet.AsyncContext;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/** Ends a request in each way that a servlet can. */
public final class Answers extends HttpServlet {
    private static final ScheduledExecutorService TIMER = Executors.newScheduledThreadPool(1);

    @Override
    protected void service(HttpServletRequest request, HttpServletResponse response) throws IOException {
        if (request.getDispatcherType() == DispatcherType.ERROR) {
            response.getOutputStream().print("sorry");
            return;
        }
        if (request.getDispatcherType() == DispatcherType.ASYNC) {
            response.setStatus(dispatched());
            return;
        }
        switch (request.getPathInfo()) {
            case "/missing":
                response.sendError(404);
                break;
            case "/throw":
                throw new IllegalStateException("expected");
            case "/async":
                AsyncContext late = request.startAsync();
                later(() -> late.start(() -> {
                    response.setStatus(started());
                    late.complete();
                }));
                break;
            case "/dispatch":
                AsyncContext again = request.startAsync();
                later(again::dispatch);
                break;
            case "/timeout":
                request.startAsync().setTimeout(200);
                break;
            case "/ignored":
                pause(200);
                response.setStatus(202);
                break;
            case "/drip":
                drip(response, Integer.parseInt(request.getParameter("drops")));
                break;
            case "/quit":
                later(() -> System.exit(0));
                break;
            default:
                response.getOutputStream().print("ok");
        }
    }

    static int started() {
        return 503;
    }

    static int dispatched() {
        return 201;
    }

    static void later(Runnable task) {
        TIMER.schedule(task, 200, TimeUnit.MILLISECONDS);
    }

    static void drip(HttpServletResponse response, int drops) {
        try {
            for (int drop = 0; drop < drops; drop++) {
                response.getOutputStream().print("drop");
                response.flushBuffer();
                pause(50);
            }
        } catch (IOException gone) {
            return;
        }
    }

    static void pause(int millis) {
        try {
            Thread.sleep(millis);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }
}
