package java.ajaxtrace;

import java.ajaxtrace.Authors.Author;
import java.util.List;

/** Libraries that run one request's work on another's stack, or that tell who made each piece of it. */
final class Dispatchers {
    private static final String SUBJECT = Tasks.SUBJECT;
    private static final String GUAVA = "com/google/common/util/concurrent/";
    private static final String REACTOR = "reactor/core/publisher/";

    private Dispatchers() {}

    /** What runs within the method is nobody's, unless another hook knows better. */
    private static Hook servingAll(String owner, String method) {
        return new Hook.Passive(SUBJECT, owner, method, "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                return Tasks.isInFlow(track) ? track.takeUp(Tasks.UNKNOWN) : null;
            }
        };
    }

    /** Each object of the class is one job, of the call that makes it. */
    private static Hook making(final Tasks tasks, String owner) {
        return new Hook.Passive(SUBJECT, owner, "<init>", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                return tasks.assigning(Tasks.causeFor(track, Author.APPLICATION));
            }
        };
    }

    static void addGuava(List<Hook> hooks) {
        hooks.add(servingAll(GUAVA + "AbstractFuture", "complete").evenIfStatic()
                .also(GUAVA + "SequentialExecutor$QueueWorker", "run", "(").ifPresent());
    }

    /** A call that ends submits the next, so only its maker is evidence. */
    static void addOkHttp(List<Hook> hooks, Tasks tasks) {
        hooks.add(making(tasks, "okhttp3/internal/connection/RealCall$AsyncCall")
                .or("okhttp3/RealCall$AsyncCall", "<init>", "("));
    }

    static void addReactor(List<Hook> hooks, final Tasks tasks) {
        hooks.add(servingAll(REACTOR + "MonoCacheTime$CoordinatorSubscriber", "signalCached")
                .also(REACTOR + "FluxReplay$ReplaySubscriber", "onNext", "(")
                .also(REACTOR + "SinkOneMulticast", "tryEmitValue", "(").ifPresent());
        hooks.add(making(tasks, REACTOR + "MonoCacheTime$CacheMonoSubscriber"));
        hooks.add(new Hook.Passive(SUBJECT, REACTOR + "Operators$MonoSubscriber", "complete", "(") {
            @Override
            Scope enter(Track track, Object subscriber, Object first, Object second) {
                return tasks.takeUpIfWaiting(track, subscriber);
            }
        });
    }
}
