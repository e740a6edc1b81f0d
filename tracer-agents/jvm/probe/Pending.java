package java.ajaxtrace;

/** A request of a client that does not block. Its steps come on any thread, and its end may be told twice. */
final class Pending {
    private final Outgoing outgoing;
    private final long cause;
    private final long start;
    private Outgoing.Attempt attempt;
    private boolean isAnswered;
    volatile boolean isOver;

    /** Only within a flow. */
    Pending(Outgoing outgoing, Track track) {
        this(outgoing, track, Clock.now());
    }

    /** For one that has waited for its connection since then. */
    Pending(Outgoing outgoing, Track track, long start) {
        this.start = start;
        this.outgoing = outgoing;
        cause = track.handOff();
    }

    /** Returns null if it has begun before. */
    synchronized Outgoing.Attempt begin(Object method, String origin, Object target, Object traceparent) {
        if (attempt != null || isOver) {
            return null;
        }
        String header = traceparent == null ? null : traceparent.toString();
        return attempt = outgoing.new Attempt(cause, false, start, method.toString(), origin, target.toString(), header);
    }

    /** In HTTP/2, with the number of its stream. */
    synchronized void answered(int status, int stream) {
        if (attempt != null && !isOver && !isAnswered) {
            attempt.hasStream(stream);
        }
        answered(status);
    }

    /** What follows a switch of protocols is no part of the request. */
    synchronized void answered(int status) {
        if (attempt != null && !isOver && !isAnswered) {
            isAnswered = attempt.answered(status);
            if (status == 101) {
                end(false);
            }
        }
    }

    /** An interim reply has a body's end too. */
    synchronized void endBody() {
        if (isAnswered) {
            end(false);
        }
    }

    synchronized void end(boolean failed) {
        if (attempt != null && !isOver) {
            attempt.completed(failed);
        }
        isOver = true;
    }

    /** By the library's own objects. */
    static Identities<Pending> table(String subject) {
        return new Identities<Pending>("some " + subject, Budget.limit() / 32) {
            @Override
            boolean isStale(Pending request, boolean isFull) {
                return request.isOver;
            }
        };
    }
}
