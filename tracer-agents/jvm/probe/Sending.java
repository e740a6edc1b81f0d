package java.ajaxtrace;

/**
 * One call of a client that blocks its thread, from the wait for a connection to the reply's head.
 *
 * <p>It is the scope of the hook on that call, and the hooks within find it on the track.
 */
abstract class Sending implements Hook.Scope {
    private final Outgoing outgoing;
    private final Track track;
    private final Hook.Scope outer;
    private final long cause;
    private final boolean blocks;
    private long start = Clock.now();

    /** The latest, until it has ended or been given up. */
    Outgoing.Attempt attempt;

    /** Only within a flow. */
    Sending(Outgoing outgoing, Track track) {
        this.outgoing = outgoing;
        this.track = track;
        outer = track.sending;
        cause = track.handOff();
        blocks = Outgoing.blocksCaller(track);
        track.sending = this;
    }

    /** The innermost that is running, if it is of that class. The track, and the result, may be null. */
    static <T> T on(Track track, Class<T> type) {
        return track != null && type.isInstance(track.sending) ? type.cast(track.sending) : null;
    }

    final Outgoing.Attempt begin(String method, String origin, String target, String traceparent) {
        end(false);
        attempt = outgoing.new Attempt(cause, blocks, start, method, origin, target, traceparent);
        start = 0;
        return attempt;
    }

    /** For whoever will end it later. */
    final Outgoing.Attempt giveUp() {
        Outgoing.Attempt given = attempt;
        attempt = null;
        return given;
    }

    private void end(boolean failed) {
        if (attempt != null) {
            giveUp().completed(failed);
        }
    }

    /** It got no connection. This calls {@link #begin}, so that there is a request to show. */
    abstract void beginUnsent() throws Exception;

    /** The call has returned this, and there is an attempt that has not ended. */
    void returned(Object result) throws Exception {}

    @Override
    public final void exit(Object result, boolean threw) throws Exception {
        track.sending = outer;
        try {
            if (threw && start != 0) {
                beginUnsent();
            } else if (!threw && attempt != null) {
                returned(result);
            }
        } finally {
            end(threw);
        }
    }
}
