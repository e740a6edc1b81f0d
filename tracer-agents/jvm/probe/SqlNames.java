package java.ajaxtrace;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/** The function that stands for each statement. Its text leaves the JVM only once it is masked. */
final class SqlNames {
    /** Ends a text that was cut, or stands for more statements. */
    static final String MORE = " \u2026";

    /** In characters: twice what is kept once the literals are masked. */
    private static final int MAX_SQL = 4096;

    /** In characters, which is up to 2 MB of the target's heap. */
    private static final int MAX_CACHED = 1 << 20;

    /** What an entry takes besides its text, in the same unit. */
    private static final int ENTRY = 64;

    private static final class Known {
        final String driver;
        final int function;

        Known(String driver, int function) {
            this.driver = driver;
            this.function = function;
        }
    }

    private final Map<String, Known> known = new ConcurrentHashMap<>();
    private final AtomicInteger cached = new AtomicInteger();
    private int check;

    /**
     * Masks the literals, in the dialect of the driver's class. Several texts are a batch, and none
     * a check of the connection. Returns 0 if tracing is over.
     */
    private static native int function(String driver, String... texts);

    static String cut(String sql) {
        return sql.length() > MAX_SQL ? sql.substring(0, MAX_SQL) + MORE : sql;
    }

    /** The target is the statement or connection that runs it. */
    int of(Object target, String sql) {
        String driver = target.getClass().getName();
        Known name = known.get(sql);
        if (name == null || !name.driver.equals(driver)) {
            if (cached.addAndGet(sql.length() + ENTRY) > MAX_CACHED) {
                cached.set(0);
                known.clear();
            }
            name = new Known(driver, function(driver, sql));
            known.put(sql, name);
        }
        return name.function;
    }

    int ofBatch(Object statement, String[] texts) {
        return texts.length == 1 ? of(statement, texts[0]) : function(statement.getClass().getName(), texts);
    }

    int ofCheck() {
        if (check == 0) {
            check = function("");
        }
        return check;
    }
}
