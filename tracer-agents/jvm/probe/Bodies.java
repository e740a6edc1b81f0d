package java.ajaxtrace;

import java.util.Iterator;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/**
 * Ends a client's request when the stream of its body has been read or closed.
 *
 * <p>Many programs look only at the status. Their requests end where they were last read.
 */
final class Bodies {
    /** For how long a body may lie unread before it counts as left. */
    private static final long TIMEOUT_SECONDS = 5;

    private static final int BYTES_EACH = 256;

    private final class Body {
        private Outgoing.Attempt attempt;
        private long lastRead = Clock.now();
        private boolean isBeingRead;
        private boolean isOver;
        private boolean wasLeft;

        Body(Outgoing.Attempt attempt) {
            this.attempt = attempt;
        }

        /** Returns whether the request still runs. */
        synchronized boolean beginRead() {
            if (wasLeft) {
                Session.skip(
                        Wire.SKIP_AMBIGUOUS,
                        subject,
                        "their bodies lay unread for so long that they were ended at the read before");
            }
            return isBeingRead = attempt != null;
        }

        synchronized void endRead(long now, boolean threw) {
            isBeingRead = false;
            lastRead = now;
            if (threw || isOver) {
                end(threw, now);
            }
        }

        /** The JDK closes a connection within the read that fails, so that read has the last word. */
        synchronized void close() {
            isOver = true;
            if (!isBeingRead) {
                end(false, Clock.now());
            }
        }

        /** Returns whether it has ended. */
        synchronized boolean endIfUnreadSince(long time) {
            if (attempt != null && !isBeingRead && lastRead <= time) {
                wasLeft = true;
                end(false, lastRead);
            }
            return attempt == null;
        }

        private void end(boolean failed, long time) {
            if (attempt != null) {
                attempt.completed(failed, time);
                attempt = null;
            }
        }
    }

    private final String subject;

    /** By connection, and by the stream of its body. */
    private final Identities<Body> bodies;

    private final Queue<Body> open = new ConcurrentLinkedQueue<>();

    Bodies(String requests) {
        subject = "the ends of some " + requests;
        bodies = new Identities<>(subject);
    }

    /** The connection has read the headers of the attempt's reply. */
    void await(Outgoing.Attempt attempt, Object connection, Object stream) {
        Body body = new Body(attempt);
        open.add(body);
        bodies.put(connection, body);
        bodies.put(stream, body);
    }

    /** For a hook on a method that reads from the stream. The track, and the result, may be null. */
    Hook.Scope reading(final Track track, Object stream) {
        final Body body = bodies.get(stream);
        if (body == null || !body.beginRead()) {
            return null;
        }
        final long start = Clock.now();
        return new Hook.Scope() {
            @Override
            public void exit(Object result, boolean threw) {
                body.endRead(Clock.now(), threw);
                Outgoing.blockedSince(track, start);
            }
        };
    }

    /** Takes a connection or a stream. */
    void release(Object holder) {
        Body body = bodies.remove(holder);
        if (body != null) {
            body.close();
        }
    }

    /** A hook on a method that releases its receiver. */
    Hook releasing(String owner, String method, String descriptorPrefix) {
        return new Hook.Passive(subject, owner, method, descriptorPrefix) {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                release(self);
                return null;
            }
        };
    }

    /** Ends those that have been left, the oldest of too many, or at the end of tracing all that nobody is reading. */
    void sweep(boolean isLast) {
        long now = Clock.now();
        long excess = isLast ? Long.MAX_VALUE : open.size() - Budget.limit() / 16 / BYTES_EACH;
        for (Iterator<Body> all = open.iterator(); all.hasNext(); excess--) {
            if (all.next().endIfUnreadSince(excess > 0 ? now : now - TIMEOUT_SECONDS * 1_000_000_000)) {
                all.remove();
            }
        }
    }
}
