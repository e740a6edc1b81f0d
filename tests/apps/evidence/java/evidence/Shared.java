package evidence;

import com.google.common.util.concurrent.MoreExecutors;
import com.google.common.util.concurrent.SettableFuture;
import io.netty.channel.nio.NioEventLoopGroup;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import okhttp3.Call;
import okhttp3.Callback;
import okhttp3.OkHttpClient;
import okhttp3.Request;
import okhttp3.Response;
import org.apache.catalina.startup.Tomcat;
import org.springframework.scheduling.concurrent.ThreadPoolTaskExecutor;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;

/** Serves /WAY?job=N. All requests of a way share one library object, and each one's work spells N. */
public final class Shared extends HttpServlet {
    private static final int REQUESTS = 200;

    private final Map<String, AtomicInteger> arrivals = new ConcurrentHashMap<>();
    private final Map<String, CountDownLatch> gates = new ConcurrentHashMap<>();
    private final ExecutorService pool = Executors.newCachedThreadPool();
    private final Executor sequential = MoreExecutors.newSequentialExecutor(pool);
    private final Executor decorated = MoreExecutors.newSequentialExecutor(task -> pool.execute(() -> task.run()));
    private final Executor direct = MoreExecutors.newSequentialExecutor(Runnable::run);
    private final SettableFuture<Void> future = SettableFuture.create();
    private final OkHttpClient client = new OkHttpClient();
    private final String backend = "http://127.0.0.1:" + Unfollowed.start();
    private final Mono<String> scheduled =
            Mono.fromCallable(() -> awaitAll("monoCache")).subscribeOn(Schedulers.boundedElastic()).cache();
    private final Mono<String> inline = Mono.fromCallable(() -> awaitAll("monoCacheInline")).cache();
    private final NioEventLoopGroup netty = new NioEventLoopGroup(1);
    private final BlockingQueue<Runnable> blocking = new LinkedBlockingQueue<>();
    private final Queue<Runnable> concurrent = new ConcurrentLinkedQueue<>();
    private final Queue<Runnable> locked = new ArrayDeque<>();
    private final Queue<Runnable> serial = new ArrayDeque<>();
    private final ThreadPoolTaskExecutor spring = new ThreadPoolTaskExecutor();
    private boolean isSerialActive;

    private Shared() throws IOException {
        spring.setCorePoolSize(8);
        spring.setPrestartAllCoreThreads(true);
        spring.initialize();
    }

    public static void serve() throws Exception {
        Tomcat tomcat = new Tomcat();
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        tomcat.getConnector().setProperty("acceptCount", "300");
        tomcat.getConnector().setProperty("maxThreads", "300");
        Tomcat.addServlet(tomcat.addContext("", null), "shared", new Shared()).addMapping("/*");
        tomcat.start();
        System.out.println("ready " + tomcat.getConnector().getLocalPort());
        tomcat.getServer().await();
    }

    static void zero() {}

    static void one() {}

    static void spell(int number) {
        for (; number > 0; number >>= 1) {
            if (number % 2 == 0) {
                zero();
            } else {
                one();
            }
        }
    }

    static void work(int job) {
        spell(job);
    }

    private CountDownLatch gate(String way) {
        return gates.computeIfAbsent(way, unused -> new CountDownLatch(REQUESTS - 1));
    }

    /** Keeps the first piece of work running until the others have queued up behind it. */
    private String awaitAll(String way) {
        try {
            gate(way).await();
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
        return way;
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws ServletException {
        String way = request.getRequestURI().substring(1);
        int job = Integer.parseInt(request.getParameter("job"));
        boolean isFirst = arrivals.computeIfAbsent(way, unused -> new AtomicInteger()).getAndIncrement() == 0;
        CountDownLatch done = new CountDownLatch(1);
        try {
            handOff(way, job, isFirst, () -> {
                awaitAll(way);
                work(job);
                done.countDown();
            });
            gate(way).countDown();
            done.await();
        } catch (InterruptedException e) {
            throw new ServletException(e);
        }
    }

    private void handOff(String way, int job, boolean isFirst, Runnable task) {
        switch (way) {
            case "sequential" -> sequential.execute(task);
            case "decorated" -> decorated.execute(task);
            case "direct" -> direct.execute(task);
            case "listener" -> {
                future.addListener(task, pool);
                if (isFirst) {
                    awaitAll(way);
                    future.set(null);
                }
            }
            case "okhttp" -> enqueue(job, task);
            case "monoCache" -> scheduled.subscribe(value -> task.run());
            case "monoCacheInline" -> inline.subscribe(value -> task.run());
            case "netty" -> netty.execute(task);
            case "serial" -> addSerial(task);
            case "springExecute" -> spring.execute(task);
            default -> consume(way, isFirst, task);
        }
    }

    private void enqueue(int job, Runnable task) {
        client.newCall(new Request.Builder().url(backend + "/?job=" + job).build()).enqueue(new Callback() {
            @Override
            public void onResponse(Call call, Response response) {
                response.close();
                task.run();
            }

            @Override
            public void onFailure(Call call, IOException e) {
                task.run();
            }
        });
    }

    /** The first request starts a loop on the pool. */
    private void consume(String way, boolean isFirst, Runnable task) {
        Callable<Runnable> next;
        if (way.equals("blockingLoop")) {
            blocking.add(task);
            next = blocking::take;
        } else if (way.equals("pollingLoop")) {
            concurrent.add(task);
            next = () -> concurrent.poll();
        } else {
            synchronized (this) {
                locked.add(task);
            }
            next = this::nextLocked;
        }
        if (isFirst) {
            pool.submit(() -> loop(next));
        }
    }

    private synchronized Runnable nextLocked() {
        return locked.poll();
    }

    private static Void loop(Callable<Runnable> next) throws Exception {
        for (int left = REQUESTS; left > 0; ) {
            Runnable task = next.call();
            if (task == null) {
                LockSupport.parkNanos(1_000_000);
            } else {
                task.run();
                left--;
            }
        }
        return null;
    }

    /** Each task submits the next, as in the documentation of Executor. */
    private synchronized void addSerial(Runnable task) {
        serial.add(() -> {
            task.run();
            submitNext();
        });
        if (!isSerialActive) {
            submitNext();
        }
    }

    private synchronized void submitNext() {
        Runnable next = serial.poll();
        isSerialActive = next != null;
        if (isSerialActive) {
            pool.execute(next);
        }
    }
}
