package truth;

import jakarta.servlet.AsyncContext;
import jakarta.servlet.http.HttpServletRequest;
import java.util.Timer;
import java.util.TimerTask;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;

/** Hands a request's work to other threads. Each piece of it spells the request's number. */
final class HandOffs {
    private static final ExecutorService POOL = Executors.newFixedThreadPool(2);
    private static final ScheduledExecutorService SCHEDULER = Executors.newScheduledThreadPool(2);
    private static final ForkJoinPool FORK_JOIN = new ForkJoinPool(3);
    private static final AtomicReference<CompletableFuture<Void>> NEXT_TICK =
            new AtomicReference<>(new CompletableFuture<>());
    private static final ConcurrentLinkedQueue<Runnable> CHORES = new ConcurrentLinkedQueue<>();
    private static final Runnable ONE_CHORE = () -> CHORES.remove().run();
    private static final BlockingQueue<Runnable> OWN_QUEUE = new LinkedBlockingQueue<>();
    private static ExecutorService virtualThreads;
    private static Thread ownWorker;
    private static Timer timer;

    private HandOffs() {}

    static void work(int job) {
        TruthServlet.spell(job);
    }

    static void run(HttpServletRequest request, int job) throws Exception {
        CountDownLatch done = new CountDownLatch(1);
        Runnable task = () -> {
            work(job);
            done.countDown();
        };
        switch (request.getParameter("by")) {
            case "execute":
                POOL.execute(task);
                break;
            case "submit":
                POOL.submit(() -> POOL.submit(task)).get();
                break;
            case "schedule":
                SCHEDULER.schedule(task, job % 3, TimeUnit.MILLISECONDS);
                break;
            case "future":
                CompletableFuture.runAsync(() -> work(job), POOL).thenRun(task).thenRunAsync(() -> work(job), FORK_JOIN).join();
                break;
            case "sharedFuture":
                // Some other request may be the one that completes it.
                CompletableFuture<Void> tick = NEXT_TICK.get();
                CompletableFuture<Void> later = tick.thenRunAsync(() -> work(job), POOL);
                tick.thenRun(task);
                Thread.yield();
                NEXT_TICK.getAndSet(new CompletableFuture<>()).complete(null);
                later.join();
                break;
            case "forkJoin":
                FORK_JOIN.invoke(new Halves(job, 4));
                return;
            case "stream":
                IntStream.range(0, 4).parallel().forEach(piece -> work(job));
                return;
            case "thread":
                new Thread(task).start();
                break;
            case "virtualThread":
                virtualThreads().execute(task);
                break;
            case "asyncContext":
                AsyncContext context = request.startAsync();
                context.start(() -> {
                    work(job);
                    context.complete();
                });
                return;
            case "forgotten":
                SCHEDULER.schedule(task, 300, TimeUnit.MILLISECONDS);
                return;
            case "sharedRunnable":
                CHORES.add(task);
                POOL.execute(ONE_CHORE);
                break;
            case "ownQueue":
                startOwnWorker();
                OWN_QUEUE.add(task);
                break;
            case "timer":
                timer().schedule(new TimerTask() {
                    @Override
                    public void run() {
                        task.run();
                    }
                }, 0);
                break;
            default:
                throw new IllegalArgumentException();
        }
        done.await();
    }

    private static synchronized ExecutorService virtualThreads() throws ReflectiveOperationException {
        if (virtualThreads == null) {
            virtualThreads = (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        }
        return virtualThreads;
    }

    private static synchronized Timer timer() {
        return timer == null ? timer = new Timer(true) : timer;
    }

    private static synchronized void startOwnWorker() {
        if (ownWorker == null) {
            ownWorker = new Thread(HandOffs::drainOwnQueue);
            ownWorker.start();
        }
    }

    private static void drainOwnQueue() {
        try {
            while (true) {
                OWN_QUEUE.take().run();
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    private static final class Halves extends RecursiveAction {
        private final int job;
        private final int pieces;

        Halves(int job, int pieces) {
            this.job = job;
            this.pieces = pieces;
        }

        @Override
        protected void compute() {
            if (pieces == 1) {
                work(job);
            } else {
                invokeAll(new Halves(job, pieces / 2), new Halves(job, pieces / 2));
            }
        }
    }
}
