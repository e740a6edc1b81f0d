package java.ajaxtrace;

import java.util.Iterator;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/**
 * Ends a request by {@code HttpURLConnection} when its body has been read or closed.
 *
 * <p>Many programs look only at the status. Their requests end where they were last read.
 */
final class Bodies {
    private static final String SUBJECT = UrlConnections.SUBJECT;
    private static final String STREAM = UrlConnections.CONNECTION + "$HttpInputStream";

    /** For how long a body may lie unread before it counts as left. */
    private static final long TIMEOUT_SECONDS = 5;

    private static final int BYTES_EACH = 256;

    private static final class Body {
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
                        "the ends of some " + SUBJECT,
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

    /** By connection, and by the stream of its body. */
    private final Identities<Body> bodies = new Identities<>("the ends of some " + SUBJECT);

    private final Queue<Body> open = new ConcurrentLinkedQueue<>();
    private final Getter input = new Getter("serverInput");
    private final Getter inner = new Getter("in");

    void addHooks(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, STREAM, "read", "([BII)") {
            @Override
            Scope enter(final Track track, Object stream, Object first, Object second) throws Exception {
                final Body body = bodies.get(inner.get(stream));
                if (body == null || !body.beginRead()) {
                    return null;
                }
                final long start = Clock.now();
                return new Scope() {
                    @Override
                    public void exit(Object result, boolean threw) {
                        body.endRead(Clock.now(), threw);
                        Outgoing.blockedSince(track, start);
                    }
                };
            }
        }.reads(STREAM, inner).reads(UrlConnections.CLIENT, input));
        hooks.add(new Hook.Passive(SUBJECT, STREAM, "close", "()") {
            @Override
            Scope enter(Track track, Object stream, Object first, Object second) throws Exception {
                release(inner.get(stream));
                return null;
            }
        });
        // It closes itself at the last byte of a body of known length.
        hooks.add(new Hook.Passive(SUBJECT, "sun/net/www/MeteredStream", "close", "()") {
            @Override
            Scope enter(Track track, Object stream, Object first, Object second) {
                release(stream);
                return null;
            }
        });
    }

    /** The connection has read the headers of the attempt's reply. */
    void await(Object client, Outgoing.Attempt attempt) throws Exception {
        Body body = new Body(attempt);
        open.add(body);
        bodies.put(client, body);
        bodies.put(input.get(client), body);
    }

    /** Takes a connection or a stream. */
    void release(Object holder) {
        Body body = bodies.remove(holder);
        if (body != null) {
            body.close();
        }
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
