package java.ajaxtrace;

/** A request or a call, as that for which other work is done. */
final class Cause {
    /** Of work that a flow set off, but that may be anybody's. Its calls are flows of their own. */
    static final Cause UNKNOWN = new Cause(-1, Life.NONE);

    /** Of work that is known to be in no flow. */
    static final Cause NOBODY = new Cause(0, Life.NONE);

    /** It is 0 for a request that {@code --one-in} left out. */
    final long token;

    /** That of the request or the root call that it stems from. */
    final Life life;

    Cause(long token, Life life) {
        this.token = token;
        this.life = life;
    }
}
