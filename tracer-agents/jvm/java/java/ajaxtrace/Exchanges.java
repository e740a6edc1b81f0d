package java.ajaxtrace;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The requests that a container holds, each known by the object that the container keeps for it. */
final class Exchanges {
    /** Some aborted requests never end. Past this many, all are forgotten and none is kept alive. */
    private static final int MAX_OPEN = 100_000;

    /** Reads a request's fields from the container. */
    interface Reader {
        Object traceparent() throws Exception;

        /** All the others. */
        void read(Incoming into) throws Exception;
    }

    /** A request that only its own thread knows of, which is far cheaper than to share it. */
    static final class Own {
        final Object request;
        final Object key;
        final long id;

        Own(Object request, Object key, long id) {
            this.request = request;
            this.key = key;
            this.id = id;
        }
    }

    private final Map<Object, Long> open = new ConcurrentHashMap<>();
    private final Lottery lottery;

    /** Whether a container's own hooks have left a request out, which no later hook may take up. */
    boolean isContainerPicking;

    Exchanges(Lottery lottery) {
        this.lottery = lottery;
    }

    /** Records a request and returns its id, or 0 if it is not traced. */
    long serve(Track track, long time, Reader reader) throws Exception {
        Object traceparent = reader.traceparent();
        if (!lottery.picks(traceparent)) {
            return 0;
        }
        Incoming request = new Incoming();
        request.traceparent = traceparent;
        reader.read(request);
        long id = Session.nextToken();
        track.records.served(id, request.ports(), request.texts(), time);
        return id;
    }

    /** The same, for a container's own hook. */
    long begin(Track track, Object key, long time, Reader reader) throws Exception {
        // The container's last request with this key may never have finished.
        withdraw(key);
        long id = serve(track, time, reader);
        if (id == 0 && !isContainerPicking) {
            isContainerPicking = true;
        }
        return id;
    }

    /** Lets any thread find a request. */
    void share(Object key, long id) {
        if (id != 0) {
            if (open.size() >= MAX_OPEN) {
                open.clear();
            }
            open.put(key, id);
        }
    }

    void shareOwn(Track track) {
        Own own = track.own;
        if (own != null) {
            share(own.key, own.id);
            track.own = null;
        }
    }

    boolean sharesNone() {
        return open.isEmpty();
    }

    /** Returns the id of a request that was shared, or 0. */
    long withdraw(Object key) {
        Long id = key == null || sharesNone() ? null : open.remove(key);
        return id == null ? 0 : id;
    }

    /** Makes the thread work for a shared request, unless it is in a flow already. May return null. */
    Path bind(Track track, Object key) {
        Long id = key == null || !track.isIdle() ? null : open.get(key);
        return id == null ? null : track.bind(id);
    }

    static void finish(Track track, long id, Object status) {
        if (track.live) {
            track.records.finished(id, status == null ? 0 : (Integer) status, Clock.now());
        }
    }

    /** A hook that binds the thread for as long as its method runs. */
    abstract class Binding extends Hook {
        Binding(String subject, String owner, String method, String descriptorPrefix) {
            super(subject, owner, method, descriptorPrefix);
        }

        abstract Object key(Object self, Object first) throws Exception;

        @Override
        final Scope enter(Track track, Object self, Object first, Object second) throws Exception {
            return track.isIdle() ? bind(track, key(self, first)) : null;
        }
    }
}
