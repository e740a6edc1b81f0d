package java.ajaxtrace;

/** For how long a request, or a root call, owns the objects that were made for it. */
final class Life {
    /** Of work that is nobody's. */
    static final Life NONE = new Life(null);

    static {
        NONE.forget();
    }

    /** If not null, this is a subscription that was started within that life, and not waited for. */
    private final Life outer;

    /** The token of the served request that it is the life of, or 0. */
    long request;

    boolean isRouted;

    private volatile boolean isOver;
    private boolean isForgotten;
    private boolean isOld;

    Life(Life outer) {
        this.outer = outer;
    }

    boolean isInner() {
        return outer != null;
    }

    /** Its objects' last steps may still come, such as those that follow the writing of a reply. */
    void end() {
        isOver = true;
    }

    /** Its last steps are overdue, so its objects are the first to make room. */
    void age() {
        isOld = true;
    }

    boolean isOld() {
        return outermost().isOld;
    }

    void forget() {
        isForgotten = true;
        isOver = true;
    }

    boolean isOver() {
        return isOver || outer != null && outer.isOver;
    }

    boolean isForgotten() {
        return isOver && isForgotten || outer != null && outer.isForgotten();
    }

    /** One for a subscription that starts now. They never nest deeper than this. */
    Life inner() {
        return new Life(outermost());
    }

    Life outermost() {
        return outer != null ? outer : this;
    }
}
