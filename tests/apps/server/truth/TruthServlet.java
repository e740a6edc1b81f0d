package truth;

import jakarta.servlet.AsyncContext;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.FileInputStream;
import java.io.IOException;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;

/** Spells each request's x-job header in calls, so that a trace shows whose request it served. */
public final class TruthServlet extends HttpServlet {
    private static final ScheduledExecutorService TIMER = Executors.newScheduledThreadPool(1);

    @Override
    protected void service(HttpServletRequest request, HttpServletResponse response)
            throws IOException, ServletException {
        int job = Math.max(0, request.getIntHeader("x-job"));
        spell(job);
        boolean isFirst = request.getDispatcherType() == DispatcherType.REQUEST;
        String amount = request.getParameter("n");
        switch (request.getPathInfo()) {
            case "/jitter":
                pause(ThreadLocalRandom.current().nextInt(4));
                break;
            case "/sleep":
                pause(Integer.parseInt(amount));
                break;
            case "/read":
                read(request.getParameter("path"));
                break;
            case "/readOwn":
                for (int time = 0; time < 3; time++) {
                    pause(1);
                    read("/no/such/job/" + job);
                }
                break;
            case "/many":
                response.getWriter().print(many(Integer.parseInt(amount)));
                break;
            case "/busy":
                response.getWriter().print(busy(Integer.parseInt(amount)));
                break;
            case "/redirect":
                response.sendRedirect("/jitter");
                return;
            case "/forward":
                request.getRequestDispatcher("/jitter").forward(request, response);
                return;
            case "/async":
                if (isFirst) {
                    AsyncContext context = request.startAsync();
                    TIMER.schedule((Runnable) context::dispatch, 20, TimeUnit.MILLISECONDS);
                    return;
                }
                break;
            case "/include":
                if (isFirst) {
                    request.getRequestDispatcher("/jitter").include(request, response);
                }
                break;
            case "/missing":
                response.sendError(404);
                return;
            case "/hand":
            case "/onward":
            case "/query":
                passOn(request, response, job);
                return;
            case "/cached":
                response.setHeader("Cache-Control", "max-age=600");
                break;
            case "/throw":
                throw new ServletException("expected");
            case "/traceparent":
                response.getWriter().print(request.getHeader("traceparent"));
                return;
            default:
                break;
        }
        response.getWriter().print("ok");
    }

    private static void passOn(HttpServletRequest request, HttpServletResponse response, int job)
            throws ServletException {
        try {
            if (request.getPathInfo().equals("/hand")) {
                HandOffs.run(request, job);
            } else {
                response.getWriter().print(request.getPathInfo().equals("/query") ? Onward.query() : Onward.request(request, job));
            }
        } catch (Exception e) {
            throw new ServletException(e);
        }
    }

    static void spell(int number) {
        for (int rest = number; rest > 0; rest >>= 1) {
            if (rest % 2 == 0) {
                zero();
            } else {
                one();
            }
        }
    }

    private static void zero() {}

    private static void one() {}

    private static void pause(int millis) {
        try {
            Thread.sleep(millis);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    private static int read(String path) {
        try (FileInputStream file = new FileInputStream(path)) {
            return file.read(new byte[100]);
        } catch (IOException e) {
            return -1;
        }
    }

    private static long many(int calls) {
        long state = 1;
        for (int i = 0; i < calls; i++) {
            state = step(state);
        }
        return state;
    }

    private static long busy(int calls) {
        long state = 1;
        for (int i = 0; i < calls; i++) {
            state = stir(state);
        }
        return state;
    }

    /** Takes about 30 ns. */
    private static long stir(long state) {
        for (int round = 0; round < 16; round++) {
            state = (state ^ state >>> 29) * 6364136223846793005L;
        }
        return state;
    }

    private static long step(long state) {
        return state * 6364136223846793005L + 1;
    }
}
