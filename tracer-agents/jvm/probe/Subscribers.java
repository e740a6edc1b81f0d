package java.ajaxtrace;

import java.util.Arrays;

/**
 * The owners of Reactor's subscribers, of which a request makes dozens.
 *
 * <p>Most are done with before an event loop has left the request's head. So until then they are in
 * a list of that thread's, and get no identity hash and no weak reference.
 */
final class Subscribers {
    private static final int MAX_LOOPS = 64;
    private static final int MAX_YOUNG = 192;

    private static final class Entry {
        final Object object;
        final Cause owner;
        final Entry older;

        Entry(Object object, Cause owner, Entry older) {
            this.object = object;
            this.owner = owner;
            this.older = older;
        }
    }

    /** One event loop's. It is also the scope of a constructor's hook. */
    final class Young implements Hook.Scope {
        /** Other threads search this, as they may signal a subscriber at once. */
        private volatile Entry newest;

        private final Object[] objects = new Object[MAX_YOUNG];
        private int count;

        /** These two are null between requests. */
        private Track track;

        private Life life;

        /** Whether a last step has come after the reply, and nothing has been made since. */
        private boolean isDone;

        private boolean has(Object object) {
            for (int at = count - 1; at >= 0; at--) {
                if (objects[at] == object) {
                    return true;
                }
            }
            return false;
        }

        @Override
        public void exit(Object made, boolean threw) {
            isDone = false;
            // A superclass's constructor may have been here.
            if (made == null || count > 0 && objects[count - 1] == made || !track.live) {
                return;
            } else if (count == MAX_YOUNG) {
                owners.assign(made, track.cause());
                return;
            }
            objects[count++] = made;
            newest = new Entry(made, track.cause(), newest);
        }

        private void close() {
            try {
                for (Entry entry = isDone ? null : newest; entry != null; entry = entry.older) {
                    owners.assign(entry.object, entry.owner);
                }
            } finally {
                newest = null;
                Arrays.fill(objects, 0, count, null);
                count = 0;
                track = null;
                life = null;
            }
        }
    }

    private final Owners owners;
    private volatile Young[] loops = {};

    /** Until a subscriber has been made, no server need keep a list. */
    private volatile boolean isInUse;

    Subscribers(Owners owners) {
        this.owners = owners;
    }

    /** Keeps a list until the root ends, by which a loop has begun a request. That, and the result, may be null. */
    Hook.Scope gathering(Track track, final Path root) {
        final Young young = root == null || !isInUse ? null : track.young != null ? track.young : add(track);
        if (young == null || young.life != null) {
            return root;
        }
        young.track = track;
        young.life = root.life();
        young.isDone = false;
        return new Hook.Scope() {
            @Override
            public void exit(Object result, boolean threw) {
                try {
                    young.close();
                } finally {
                    root.exit(result, threw);
                }
            }
        };
    }

    private Young add(Track track) {
        if (loops.length < MAX_LOOPS) {
            synchronized (this) {
                Young[] more = Arrays.copyOf(loops, loops.length + 1);
                more[loops.length] = track.young = new Young();
                loops = more;
            }
        }
        return track.young;
    }

    /** The thread's list, if it works for that list's request. */
    private static Young youngOf(Track track) {
        Young young = Tasks.isInFlow(track) ? track.young : null;
        return young != null && young.life == track.top.life() ? young : null;
    }

    /** May return null. */
    private Cause ownerOf(Object object) {
        Cause owner = owners.of(object);
        if (owner != null) {
            return owner;
        }
        for (Young young : loops) {
            for (Entry entry = young.newest; entry != null; entry = entry.older) {
                if (entry.object == object) {
                    return entry.owner;
                }
            }
        }
        // Its list may have been closed meanwhile.
        return owners.of(object);
    }

    /** As {@link Owners#making}. */
    Hook making(String owner) {
        return new Hook.Passive(Tasks.SUBJECT, owner, "<init>", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                Young young = youngOf(track);
                if (young == null && !isInUse) {
                    isInUse = true;
                }
                return young != null ? young : owners.assigning(Owners.current(track));
            }
        };
    }

    /** As {@link Owners#running}. */
    Hook running(String owner, String methods, final boolean isLastStep) {
        return new Hook.Passive(Tasks.SUBJECT, owner, methods, "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                Young young = youngOf(track);
                if (young == null || !young.has(self)) {
                    return Owners.workFor(track, ownerOf(self), isLastStep);
                }
                young.isDone |= isLastStep && young.life.isOver();
                return null;
            }
        };
    }
}
