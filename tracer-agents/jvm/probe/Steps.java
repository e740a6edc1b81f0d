package java.ajaxtrace;

/** What a framework does for a request: it finds a route, and takes steps that are worth a line. */
final class Steps {
    private Steps() {}

    /** The served request that the thread works for, or null. */
    static Life requestOf(Track track) {
        Life life = Tasks.isInFlow(track) ? track.top.life().outermost() : null;
        return life == null || life.request == 0 || life.isOver() ? null : life;
    }

    /** The first route holds, as a forward or an error page has one too. */
    static void route(Track track, Object route) {
        Life life = requestOf(track);
        if (life != null && !life.isRouted && route != null) {
            life.isRouted = true;
            Notes.routed(track.records, Clock.now(), life.request, route.toString());
        }
    }

    /** Begins a line for a function of {@link Names#ofStep}, unless the thread is in one already. May return null. */
    static Path enter(Track track, int function) {
        Path caller = function == 0 || !Tasks.isInFlow(track) ? null : track.callerOf(function);
        boolean isNobodys = caller == null || caller.parent == null && caller.cause == Cause.UNKNOWN;
        return isNobodys || caller.function == function ? null : track.enter(caller, function);
    }

    /** A hook that gives a method a line of this name. */
    static class Line extends Hook.Passive {
        private final String name;
        private int function;

        Line(String name, String owner, String method, String descriptorPrefix) {
            super("lines of a framework", owner, method, descriptorPrefix);
            this.name = name;
        }

        final int function() {
            return function != 0 ? function : (function = Names.ofStep(name));
        }

        @Override
        Scope enter(Track track, Object self, Object first, Object second) throws Exception {
            return Tasks.isInFlow(track) ? Steps.enter(track, function()) : null;
        }
    }
}
