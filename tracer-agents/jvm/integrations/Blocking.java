package java.ajaxtrace;

import java.util.List;
import java.util.concurrent.locks.AbstractOwnableSynchronizer;
import java.util.concurrent.locks.StampedLock;

/** Sleeps, the JDK's locks, and pools of connections. A thread that need not park has not waited. */
@Integration
final class Blocking {
    private static final String SUBJECT = "waits";

    /** Other synchronisers wait for work, which has calls of its own. */
    private static final String[] LOCKS = {"java.util.concurrent.locks.Reentrant", "java.util.concurrent.Semaphore"};

    private final Getter owner = new Getter("exclusiveOwnerThread");

    Blocking(Integrations all) {
        final Waits waits = all.waits;
        List<Hook> hooks = all.partOfJdk("java/util/concurrent/locks/LockSupport", "sleeps, and waits for locks and pools").newVariant();
        hooks.add(new Hook.Passive(SUBJECT, "java/util/concurrent/TimeUnit", "sleep", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                return Waits.mayWait(track) ? waits.sleep(track) : null;
            }
        }.also("java/lang/Thread", "sleep", "(").evenIfStatic());
        hooks.add(new Hook.Passive(SUBJECT, "java/util/concurrent/locks/LockSupport", "park|parkNanos|parkUntil", "(") {
            @Override
            Scope enter(Track track, Object self, Object blocker, Object second) throws Exception {
                if (!Waits.mayWait(track)) {
                    return null;
                } else if (track.pool != null) {
                    return waits.pool(track);
                } else if (blocker instanceof StampedLock) {
                    return waits.lock(track, blocker);
                } else if (!(blocker instanceof AbstractOwnableSynchronizer && Authors.startsWithAny(blocker.getClass().getName(), LOCKS))) {
                    return null;
                }
                Thread holder = (Thread) owner.getAs(AbstractOwnableSynchronizer.class, blocker);
                Path wait = waits.lock(track, blocker);
                Waits.heldBy(wait, holder);
                return wait;
            }
        }.evenIfStatic());

        all.library("a data source", null, "waits for its connections").newVariant()
                .add(asking("+javax/sql/DataSource", "getConnection"));
        String commons = "org/apache/commons/pool2/impl/GenericObjectPool";
        all.library("Commons Pool", commons, "waits for its pools").newVariant().add(asking(commons, "borrowObject"));
    }

    private static Hook asking(String pool, String method) {
        return new Hook.Passive(SUBJECT, pool, method, "(") {
            @Override
            Scope enter(final Track track, Object self, Object first, Object second) {
                if (!Tasks.isInFlow(track)) {
                    return null;
                }
                final Class<?> outer = track.pool;
                track.pool = self.getClass();
                return new Scope() {
                    @Override
                    public void exit(Object result, boolean threw) {
                        track.pool = outer;
                    }
                };
            }
        };
    }
}
