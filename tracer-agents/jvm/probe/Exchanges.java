package java.ajaxtrace;

/** The requests that a container holds, each known by the object that the container keeps for it. */
final class Exchanges {
    /** What the user gets where the hooks of a servlet container do not fit. */
    static final String AT_SERVLETS = "those that reach an HttpServlet are seen there, without their sockets";

    /** Reads a request's fields from the container. */
    abstract static class Reader {
        private final Object holder;
        private final Getter first;
        private final Getter all;

        /** The two getters take a header's name, and are called on {@code holder}. */
        Reader(Object holder, Getter first, Getter all) {
            this.holder = holder;
            this.first = first;
            this.all = all;
        }

        /** The first of that name, or null. */
        final Object header(String name) throws Exception {
            return first.get(holder, key(name));
        }

        /** All of that name, as an {@code Iterable} or an {@code Enumeration}, or null. */
        final Object headers(String name) throws Exception {
            return all.get(holder, key(name));
        }

        /** A header's name, as the getters take it. */
        Object key(String name) throws Exception {
            return name;
        }

        /** All but the headers. */
        public abstract void read(Incoming into) throws Exception;
    }

    /** Weak, as a container drops some aborted requests without a word. */
    private final Identities<Cause> open = new Identities<>("the ends of some requests", Budget.limit() / 16);

    private final RequestPicker picker;

    /** Whether a container's own hooks have left a request out, which no later hook may take up. */
    boolean isContainerPicking;

    Exchanges(RequestPicker picker) {
        this.picker = picker;
    }

    /** Records a request and returns it, or null if it is not traced. The key is null if it is never shared. */
    Cause serve(Track track, Object key, long time, Reader reader) throws Exception {
        if (key != null && withdraw(key) != null) {
            Session.skip(Wire.SKIP_UNSUPPORTED, "the ends of some requests", "their container went on to the next without ending them");
        }
        Object standard = reader.header(Outgoing.TRACEPARENT);
        Object ids = standard != null ? standard : reader.header(Wire.OWN_HEADER);
        if (!picker.picks(ids)) {
            return null;
        }
        Incoming request = new Incoming();
        reader.read(request);
        String state = standard == null ? null : Incoming.joined(reader.headers(Outgoing.TRACESTATE));
        long id = Session.nextToken();
        request.record(track.records, time, id, ids, state);
        Life life = new Life(null);
        life.request = id;
        return new Cause(id, life);
    }

    /** The same, for a container's own hook. */
    Cause begin(Track track, Object key, long time, Reader reader) throws Exception {
        Cause request = serve(track, key, time, reader);
        if (request == null && !isContainerPicking) {
            isContainerPicking = true;
        }
        return request;
    }

    /** Records a message and binds the thread to it, until the root that this returns ends. May return null. */
    Path process(Track track, String target, String traceparent, String tracestate) {
        if (!picker.picks(traceparent)) {
            return null;
        }
        Cause message = new Cause(Session.nextToken(), new Life(null));
        Notes.served(track.records, Clock.now(), message.token, Wire.PROTOCOL_MESSAGE, false, false, null,
                "process", target, traceparent, tracestate);
        Path root = track.bind(message);
        root.message = message;
        return root;
    }

    /** Lets any thread find a request. */
    void share(Object key, Cause request) {
        if (request != null) {
            open.put(key, request);
        }
    }

    boolean isShared(Object key) {
        return open.get(key) != null;
    }

    /** Returns a request that was shared, or null. */
    Cause withdraw(Object key) {
        return open.remove(key);
    }

    /** Makes the thread work for a shared request, unless it is in a flow already. May return null. */
    Path bind(Track track, Object key) {
        Cause request = track.isIdle() ? open.get(key) : null;
        return request == null ? null : track.bind(request);
    }

    /** A status that is null or 0 is unknown. The track is null once tracing is over. */
    static void finish(Track track, Cause request, Object status) {
        request.life.forget();
        recordEnd(track, request, status);
    }

    static void recordEnd(Track track, Cause request, Object status) {
        if (track != null && track.live) {
            Notes.finished(track.records, Clock.now(), request.token, status == null ? 0 : (Integer) status);
        }
    }

    /** A hook that binds the thread while its method runs. The getters lead from its first argument to the key. */
    Hook binding(String subject, String owner, String method, String descriptorPrefix, final Getter... toKey) {
        return new Hook(subject, owner, method, descriptorPrefix) {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                return track.isIdle() ? bind(track, Getter.follow(first, toKey)) : null;
            }
        };
    }
}
