package java.ajaxtrace;

import java.lang.ref.WeakReference;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicReferenceArray;

/**
 * Values by the identity of the application's objects, which it neither keeps alive nor calls.
 *
 * <p>It takes no lock, since the scheduler of virtual threads runs through it. A bucket is copied
 * for each insertion, which also sweeps it.
 */
class Identities<V> {
    private static final int MAX_BUCKETS = 1 << 14;
    private static final int MAX_PER_BUCKET = 16;

    /** With its value, and its place in a bucket. */
    private static final int ENTRY_BYTES = 100;

    private static final Entry[] EMPTY = {};

    private static final class Entry extends WeakReference<Object> {
        final int hash;
        final Object value;

        Entry(Object key, int hash, Object value) {
            super(key);
            this.hash = hash;
            this.value = value;
        }
    }

    private final AtomicReferenceArray<Entry[]> buckets;

    /** What to tell the user if an entry must make way. With null, none ever does. */
    private final String subject;

    Identities(String subject) {
        this(subject, Budget.limit() / 64);
    }

    /** With a subject, it holds no more than so many bytes, or 100 kB if that is more. */
    Identities(String subject, long bytes) {
        this.subject = subject;
        long affordable = bytes / ENTRY_BYTES / MAX_PER_BUCKET;
        int count = (int) Math.max(64, Math.min(MAX_BUCKETS, Long.highestOneBit(affordable)));
        buckets = new AtomicReferenceArray<>(subject == null ? MAX_BUCKETS : count);
    }

    /** Whether an entry may go though its key lives, now or only because its bucket is full. */
    boolean isStale(V value, boolean isFull) {
        return false;
    }

    V get(Object key) {
        return value(find(key));
    }

    /** Two threads that race may both get the value. */
    V remove(Object key) {
        Entry entry = find(key);
        if (entry != null) {
            entry.clear();
        }
        return value(entry);
    }

    void put(Object key, V value) {
        while (!replace(key, get(key), value)) {
            continue;
        }
    }

    /** Sets a value if the key still has the expected one, or none. With null it removes that. */
    boolean replace(Object key, V expected, V value) {
        int hash = System.identityHashCode(key);
        Entry[] old = buckets.get(hash & (buckets.length() - 1));
        Entry[] entries = old == null ? EMPTY : old;
        Entry[] kept = new Entry[entries.length + 1];
        int count = 0;
        if (value != null) {
            kept[count++] = new Entry(key, hash, value);
        }
        Object found = null;
        for (Entry entry : entries) {
            Object other = entry.get();
            if (other == key) {
                found = entry.value;
            } else if (other != null && !isStale(value(entry), entries.length >= MAX_PER_BUCKET)) {
                kept[count++] = entry;
            }
        }
        if (count > MAX_PER_BUCKET && subject != null) {
            count = MAX_PER_BUCKET;
            Session.skip(Wire.SKIP_LIMIT, subject, "more were waiting at once than the agent has room for, so the oldest were forgotten");
        }
        Entry[] next = count == kept.length ? kept : Arrays.copyOf(kept, count);
        return found == expected && buckets.compareAndSet(hash & (buckets.length() - 1), old, next);
    }

    private Entry find(Object key) {
        int hash = System.identityHashCode(key);
        Entry[] entries = buckets.get(hash & (buckets.length() - 1));
        for (Entry entry : entries == null || key == null ? EMPTY : entries) {
            if (entry.hash == hash && entry.get() == key) {
                return entry;
            }
        }
        return null;
    }

    @SuppressWarnings("unchecked")
    private V value(Entry entry) {
        return entry == null ? null : (V) entry.value;
    }
}
