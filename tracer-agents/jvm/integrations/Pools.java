package java.ajaxtrace;

import java.ajaxtrace.Authors.Author;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.concurrent.ScheduledExecutorService;

/** Follows work through the JDK's executors. No task is wrapped, so each keeps its identity. */
@Integration
final class Pools {
    private static final String CONCURRENT = "java/util/concurrent/";
    private static final String POOL = CONCURRENT + "ThreadPoolExecutor";
    private static final String SCHEDULER = CONCURRENT + "ScheduledThreadPoolExecutor";
    private static final String FORK_JOIN = CONCURRENT + "ForkJoinTask";
    private static final String FUTURE_TASK = CONCURRENT + "FutureTask";
    private static final String FUTURE = CONCURRENT + "CompletableFuture";
    private static final String SUBJECT = Tasks.SUBJECT;

    private static final String[] BLOCKING = {
        "ArrayBlockingQueue", "DelayQueue", "LinkedBlockingQueue", "LinkedTransferQueue", "PriorityBlockingQueue",
        "SynchronousQueue",
    };

    /** What these put in queues is no work: pooled connections, and a cache's bookkeeping. */
    private static final String[] RESOURCES = {
        "com.zaxxer.hikari.", "org.apache.tomcat.jdbc.", "org.springframework.util.",
    };

    private final Tasks tasks;
    private final Getter firstTask = new Getter("firstTask");
    private final Getter dependent = new Getter("dep");

    /** The workers that have come through a hook since the attach. */
    private final Identities<Boolean> workers = new Identities<>(null);

    /** By track, the cause of the task that a ForkJoinPool is about to make for a later time. */
    private final Identities<Cause> scheduling = new Identities<>(null);

    /** When each task of a flow was given to its pool. */
    private final Identities<Long> queued = new Identities<>("the waits of some " + SUBJECT, Budget.limit() / 16);

    Pools(Integrations all) {
        tasks = all.tasks;
        List<Hook> hooks = all.partOfJdk(CONCURRENT + "Executor", "work that is handed to executors").newVariant();
        addThreadPool(hooks);
        addAdapters(hooks);
        addForkJoin(hooks);
        addStages(hooks);
        addQueues(hooks);
    }

    /** A future's stage belongs to the call that added it, not to the one that lets it run. */
    private static boolean isStage(Object task) {
        return task instanceof CompletableFuture.AsynchronousCompletionTask;
    }

    /** A hook in the workers' loop would miss those that started before the attach. */
    private void addThreadPool(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, POOL, "execute", "(") {
            @Override
            Scope enter(Track track, Object self, Object task, Object second) throws Exception {
                if (!isStage(task)) {
                    tasks.submit(track, task);
                }
                // A scheduled task is meant to wait.
                if (Tasks.isInFlow(track) && task != null && !(self instanceof ScheduledExecutorService)) {
                    queued.put(task, Clock.now());
                }
                return null;
            }
        }.also(SCHEDULER, "delayedExecute", "("));

        final Hook.Scope gotTask = new Hook.Scope() {
            @Override
            public void exit(Object task, boolean threw) {
                isNewWorker();
                beginTask(task);
            }
        };
        hooks.add(new Hook.Passive(SUBJECT, POOL, "getTask", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                if (track != null && track.pooled != null) {
                    track.exit(track.pooled, Wire.TAG_RETURN);
                    track.pooled = null;
                }
                return gotTask;
            }
        }.also(POOL, "processWorkerExit", "("));
        hooks.add(new Hook.Passive(SUBJECT, POOL, "runWorker", "(") {
            @Override
            Scope enter(Track track, Object self, Object worker, Object second) throws Exception {
                // The thread no longer works for whoever made the pool start it.
                Path root = Tasks.rootOf(track);
                if (root != null && root.function == Path.TASK) {
                    track.endAbove(-1, Wire.TAG_LEFT_OPEN);
                }
                isNewWorker();
                beginTask(firstTask.get(worker));
                return null;
            }
        }.reads(POOL + "$Worker", firstTask));
        // For a worker that has been waiting in getTask since before the attach. An override, such
        // as Spring's, need not call the pool's own method.
        hooks.add(new Hook.Passive(SUBJECT, POOL, "beforeExecute", "(") {
            @Override
            Scope enter(Track track, Object self, Object thread, Object task) {
                if (isNewWorker()) {
                    beginTask(task);
                }
                return null;
            }
        }.also("+" + POOL, "beforeExecute", "(Ljava/lang/Thread;Ljava/lang/Runnable;)"));
    }

    /** It is true once for each thread. */
    private boolean isNewWorker() {
        boolean isNew = workers.get(Thread.currentThread()) == null;
        if (isNew) {
            workers.put(Thread.currentThread(), Boolean.TRUE);
        }
        return isNew;
    }

    private void beginTask(Object task) {
        Long since = queued.remove(task);
        if (since != null) {
            Waits.queued(tasks.peek(task), since);
        }
        Path root = isStage(task) ? null : tasks.takeUpIfWaiting(null, task);
        if (root != null) {
            root.track.pooled = root;
        }
    }

    /**
     * The JDK's own wrappers of a task. Their constructors show what they wrap with no reflection,
     * which matters as the scheduler of virtual threads makes them too.
     */
    private void addAdapters(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, FUTURE_TASK, "<init>", "(") {
            @Override
            Scope enter(Track track, Object self, Object work, Object second) throws Exception {
                return tasks.assigning(tasks.causeOf(track, work));
            }
        }.also(FORK_JOIN + "$Adapted*", "<init>", "(").also(FORK_JOIN + "$RunnableExecuteAction", "<init>", "(")
                .also(FORK_JOIN + "$InvokeAnyTask", "<init>", "(").sees(1).ifPresent()
                .also(CONCURRENT + "ForkJoinPool$InvokeAnyTask", "<init>", "(").sees(1).ifPresent());
        // In any executor, and within any wrapper.
        hooks.add(tasks.running(FUTURE_TASK, "run", "()").sees(Site.SELF));
        hooks.add(new Hook.Passive(SUBJECT, CONCURRENT + "ForkJoinPool", "schedule", "(") {
            @Override
            Scope enter(final Track track, Object self, Object work, Object second) throws Exception {
                Cause cause = tasks.causeOf(track, work);
                if (cause == Cause.NOBODY) {
                    return null;
                }
                scheduling.put(track, cause);
                return new Scope() {
                    @Override
                    public void exit(Object result, boolean threw) {
                        scheduling.remove(track);
                    }
                };
            }
        }.since(25));
    }

    private void assignForkJoin(Track track, Object task) {
        if (task != null && Tasks.isInFlow(track)) {
            Author author = tasks.authors.ofClass(task);
            Cause scheduled = author == Author.MACHINERY ? scheduling.get(track) : null;
            tasks.assign(task, scheduled != null ? scheduled : Tasks.causeFor(track, author));
        }
    }

    private void addForkJoin(List<Hook> hooks) {
        final Hook.Scope made = new Hook.Scope() {
            @Override
            public void exit(Object task, boolean threw) {
                assignForkJoin(Session.existingTrack(), task);
            }
        };
        hooks.add(new Hook.Passive(SUBJECT, FORK_JOIN, "<init>", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                return Tasks.isInFlow(track) ? made : null;
            }
        });
        hooks.add(new Hook.Passive(SUBJECT, FORK_JOIN, "fork", "(") {
            @Override
            Scope enter(Track track, Object task, Object first, Object second) {
                assignForkJoin(track, task);
                return null;
            }
        });
        // A thread that waits for one task runs anybody's meanwhile.
        hooks.add(new Hook.Passive(SUBJECT, FORK_JOIN, "doExec", "(") {
            @Override
            Scope enter(Track track, Object task, Object first, Object second) {
                return isStage(task) ? null : Tasks.takeUp(track, tasks.take(task));
            }
        });
    }

    private void addStages(List<Hook> hooks) {
        final Hook.Scope made = new Hook.Scope() {
            @Override
            public void exit(Object stage, boolean threw) throws Exception {
                tasks.assign(stage, tasks.causeOf(Session.existingTrack(), stage));
            }
        };
        Hook making = new Hook.Passive(SUBJECT, FUTURE + "$AsyncSupply", "<init>", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                return Tasks.isInFlow(track) ? made : null;
            }
        };
        for (String stage : new String[] {"$AsyncRun", "$Uni*", "$Bi*", "$Or*"}) {
            making.also(FUTURE + stage, "<init>", "(");
        }
        hooks.add(making);
        hooks.add(new Hook.Passive(SUBJECT, FUTURE + "$AsyncSupply", "run", "()") {
            @Override
            Scope enter(Track track, Object stage, Object first, Object second) {
                return Tasks.takeUp(track, tasks.take(stage));
            }
        }.also(FUTURE + "$AsyncRun", "run", "()"));

        // A stage is tried until it fires, which clears its dependent.
        hooks.add(new Hook.Passive(SUBJECT, FUTURE + "$Uni*", "tryFire", "(") {
            @Override
            Scope enter(Track track, final Object stage, Object first, Object second) {
                Cause cause = tasks.peek(stage);
                final Path root = Tasks.takeUp(track, cause);
                return cause == Cause.NOBODY ? root : new Scope() {
                    @Override
                    public void exit(Object result, boolean threw) throws Exception {
                        if (root != null) {
                            root.exit(result, threw);
                        }
                        if (dependent.get(stage) == null) {
                            tasks.take(stage);
                        }
                    }
                };
            }
        }.also(FUTURE + "$Bi*", "tryFire", "(").also(FUTURE + "$Or*", "tryFire", "("));
    }

    private static boolean isResource(Object element) {
        boolean isResult = element.getClass() == FutureTask.class && ((FutureTask<?>) element).isDone();
        return isResult || Authors.startsWithAny(element.getClass().getName(), RESOURCES);
    }

    /** Libraries pool their buffers in the queues that never block, so there only some elements count. */
    private Hook taking(String queue, String method, final boolean blocks) {
        final Hook.Scope took = new Hook.Scope() {
            @Override
            public void exit(Object element, boolean threw) {
                if (element == null || isResource(element)) {
                    return;
                }
                if (element instanceof Runnable) {
                    tasks.doubt(element);
                }
                boolean isTask = element instanceof Runnable || element instanceof Callable;
                if (blocks || isTask || tasks.authors.ofClass(element) == Author.APPLICATION) {
                    Tasks.disown(Session.existingTrack());
                }
            }
        };
        return new Hook.Passive(SUBJECT, CONCURRENT + queue, method, "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                return Tasks.isInFlow(track) && track.top.cause != Cause.UNKNOWN ? took : null;
            }
        };
    }

    /** A task that takes work from a queue or a socket is no longer its request's, as that work may be anybody's. */
    private void addQueues(List<Hook> hooks) {
        Hook taking = taking("LinkedBlockingDeque", "takeFirst", true);
        for (String method : new String[] {"takeLast", "pollFirst", "pollLast"}) {
            taking.also(CONCURRENT + "LinkedBlockingDeque", method, "(");
        }
        Hook serving = new Hook.Passive(SUBJECT, CONCURRENT + "LinkedBlockingDeque", "drainTo", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                Tasks.disown(track);
                return null;
            }
        };
        for (String queue : BLOCKING) {
            taking.also(CONCURRENT + queue, "take", "(").also(CONCURRENT + queue, "poll", "(");
            serving.also(CONCURRENT + queue, "drainTo", "(");
        }
        hooks.add(taking);
        hooks.add(serving.also("sun/nio/ch/SelectorImpl", "lockAndDoSelect", "(")
                .also("sun/nio/ch/ServerSocketChannelImpl", "accept", "(")
                .also("java/net/ServerSocket", "accept", "("));
        hooks.add(taking("ConcurrentLinkedQueue", "poll", false)
                .also(CONCURRENT + "ConcurrentLinkedDeque", "pollFirst", "("));
    }
}
