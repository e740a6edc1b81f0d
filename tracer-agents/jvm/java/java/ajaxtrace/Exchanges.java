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

    private final Map<Object, Long> open = new ConcurrentHashMap<>();
    private final Lottery lottery;

    /** Whether a container's own hooks have left a request out, which no later hook may take up. */
    boolean isContainerPicking;

    Exchanges(Lottery lottery) {
        this.lottery = lottery;
    }

    /** Returns whether the request is traced. */
    boolean begin(Track track, Object key, long time, Reader reader) throws Exception {
        Object traceparent = reader.traceparent();
        if (!lottery.picks(traceparent)) {
            // The container's last request with this key may never have finished.
            open.remove(key);
            return false;
        }
        Incoming request = new Incoming();
        request.traceparent = traceparent;
        reader.read(request);
        long id = Session.nextToken();
        if (open.size() >= MAX_OPEN) {
            open.clear();
        }
        open.put(key, id);
        track.records.served(id, request.encode(), time);
        return true;
    }

    /** The same, for a container's own hook. */
    boolean beginInContainer(Track track, Object key, long time, Reader reader) throws Exception {
        boolean isTraced = begin(track, key, time, reader);
        if (!isTraced && !isContainerPicking) {
            isContainerPicking = true;
        }
        return isTraced;
    }

    /** Makes the thread work for a request, unless it is in a flow already. May return null. */
    Path bind(Track track, Object key) {
        Long id = key == null || !track.isIdle() ? null : open.get(key);
        return id == null ? null : track.bind(id);
    }

    void finish(Track track, Object key, Object status) {
        Long id = key == null ? null : open.remove(key);
        if (id != null && track.live) {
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
