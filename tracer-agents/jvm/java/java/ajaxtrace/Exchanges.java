package java.ajaxtrace;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** The requests that a container holds, each known by the object that the container keeps for it. */
final class Exchanges {
    /** Some aborted requests never end. Past this many, all are forgotten and none is kept alive. */
    private static final int MAX_OPEN = 100_000;

    /** Reads a request's fields from the container. */
    interface Reader {
        void read(Incoming into) throws Exception;
    }

    private static final AtomicLong LAST_ID = new AtomicLong();

    private final Map<Object, Long> open = new ConcurrentHashMap<>();

    void begin(Track track, Object key, long time, Reader reader) throws Exception {
        Incoming request = new Incoming();
        reader.read(request);
        long id = LAST_ID.incrementAndGet();
        if (open.size() >= MAX_OPEN) {
            open.clear();
        }
        open.put(key, id);
        track.records.served(id, request.encode(), time);
    }

    /** Makes the thread work for a request, unless it is in a flow already. May return null. */
    Hook.Scope bind(final Track track, Object key) {
        Long id = key == null || track.top != null ? null : open.get(key);
        if (id == null) {
            return null;
        }
        final Path root = track.bind(id);
        return new Hook.Scope() {
            @Override
            public void exit() {
                track.exit(root, Records.RETURN);
            }
        };
    }

    void finish(Track track, Object key, Object status) {
        Long id = key == null ? null : open.remove(key);
        if (id != null && track.live) {
            track.records.finished(id, status == null ? 0 : (Integer) status, Clock.now());
        }
    }

    /** A hook that binds the thread for as long as its method runs. */
    abstract class Binding extends Hook {
        Binding(String container, String owner, String method, String descriptorPrefix) {
            super(container, owner, method, descriptorPrefix);
        }

        abstract Object key(Object self, Object first) throws Exception;

        @Override
        final Scope enter(Track track, Object self, Object first, Object second) throws Exception {
            return track.top == null ? bind(track, key(self, first)) : null;
        }
    }
}
