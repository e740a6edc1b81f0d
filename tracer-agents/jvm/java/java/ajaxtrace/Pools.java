package java.ajaxtrace;

import java.util.List;
import java.util.concurrent.CompletableFuture;

/** Follows work through the JDK's executors. No task is wrapped, so each keeps its identity. */
final class Pools {
    private static final String POOL = "java/util/concurrent/ThreadPoolExecutor";
    private static final String SCHEDULER = "java/util/concurrent/ScheduledThreadPoolExecutor";
    private static final String FORK_JOIN = "java/util/concurrent/ForkJoinTask";
    private static final String FUTURE = "java/util/concurrent/CompletableFuture";
    private static final String SUBJECT = Tasks.SUBJECT;

    private final Tasks tasks;
    private final Getter firstTask = new Getter("firstTask");
    private final Getter dependent = new Getter("dep");

    private Pools(Tasks tasks) {
        this.tasks = tasks;
    }

    static void addHooks(List<Hook> hooks, Tasks tasks) {
        Pools pools = new Pools(tasks);
        pools.addThreadPool(hooks);
        pools.addForkJoin(hooks);
        pools.addStages(hooks);
    }

    /** A future's stage belongs to the call that added it, not to the one that lets it run. */
    private static boolean isStage(Object task) {
        return task instanceof CompletableFuture.AsynchronousCompletionTask;
    }

    /** A hook in the workers' loop would miss those that started before the attach. */
    private void addThreadPool(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, POOL, "execute", "(") {
            @Override
            Scope enter(Track track, Object self, Object task, Object second) {
                if (!isStage(task)) {
                    tasks.submit(track, task);
                }
                return null;
            }
        }.also(SCHEDULER, "delayedExecute", "("));

        final Hook.Scope gotTask = new Hook.Scope() {
            @Override
            public void exit(Object task, boolean threw) {
                beginTask(task);
            }
        };
        hooks.add(new Hook.Passive(SUBJECT, POOL, "getTask", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                if (track != null && track.pooled != null) {
                    track.exit(track.pooled, Records.RETURN);
                    track.pooled = null;
                }
                return gotTask;
            }
        }.also(POOL, "processWorkerExit", "("));
        hooks.add(new Hook.Passive(SUBJECT, POOL, "runWorker", "(") {
            @Override
            Scope enter(Track track, Object self, Object worker, Object second) throws Exception {
                Threads.disinherit(track);
                beginTask(firstTask.get(worker));
                return null;
            }
        });
        // For a worker that has been waiting in getTask since before the attach.
        hooks.add(new Hook.Passive(SUBJECT, POOL, "beforeExecute", "(") {
            @Override
            Scope enter(Track track, Object self, Object thread, Object task) {
                if (track == null || track.pooled == null) {
                    beginTask(task);
                }
                return null;
            }
        });
    }

    private void beginTask(Object task) {
        Path root = isStage(task) ? null : tasks.takeUpIfWaiting(null, task);
        if (root != null) {
            root.track.pooled = root;
        }
    }

    private void addForkJoin(List<Hook> hooks) {
        final Hook.Scope made = new Hook.Scope() {
            @Override
            public void exit(Object task, boolean threw) {
                if (task != null && (!isStage(task) || runsApplication(task))) {
                    tasks.assign(Session.existingTrack(), task);
                }
            }
        };
        hooks.add(new Hook.Passive(SUBJECT, FORK_JOIN, "<init>", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                return track == null || track.top == null ? null : made;
            }
        });
        hooks.add(new Hook.Passive(SUBJECT, FORK_JOIN, "fork", "(") {
            @Override
            Scope enter(Track track, Object task, Object first, Object second) {
                tasks.assign(track, task);
                return null;
            }
        });
        // A thread that waits for one task runs anybody's meanwhile.
        hooks.add(new Hook.Passive(SUBJECT, FORK_JOIN, "doExec", "(") {
            @Override
            Scope enter(Track track, Object task, Object first, Object second) {
                if (isStage(task)) {
                    return null;
                }
                long cause = tasks.take(task);
                return cause != 0 && Threads.isCarrier() ? null : Tasks.takeUp(track, cause);
            }
        });
    }

    /** The others only wake a thread, or pass a result on. */
    private static boolean runsApplication(Object stage) {
        String name = stage.getClass().getName();
        return !(name.endsWith("$Signaller") || name.endsWith("$CoCompletion") || name.endsWith("$AnyOf"));
    }

    private void addStages(List<Hook> hooks) {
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
                long cause = tasks.peek(stage);
                final Path root = Tasks.takeUp(track, cause);
                return cause == 0 ? root : new Scope() {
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
}
