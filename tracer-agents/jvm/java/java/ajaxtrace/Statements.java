package java.ajaxtrace;

import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** JDBC statements, each a call of a function that is named for its SQL. */
final class Statements {
    private static final String SUBJECT = "SQL statements";

    /** The agent takes only those of these classes that use JDBC. */
    private static final String STATEMENT = "*Statement*";

    private static final String CONNECTION = "*Connection*";
    private static final String TEXT = "(Ljava/lang/String;";

    /** In characters: twice what is kept once the literals are masked. */
    private static final int MAX_SQL = 4096;

    private static final int MAX_CACHED = 2000;

    /** What each prepared statement, or batch, will run. */
    private final Identities<String> prepared = new Identities<>("the text of some " + SUBJECT);

    private final Map<String, Integer> functions = new ConcurrentHashMap<>();

    private final ClassValue<Boolean> isJdbc = new ClassValue<Boolean>() {
        @Override
        protected Boolean computeValue(Class<?> type) {
            boolean found = type.getName().equals("java.sql.Statement") || type.getName().equals("java.sql.Connection");
            for (Class<?> supertype : type.getInterfaces()) {
                found |= computeValue(supertype);
            }
            return found || (type.getSuperclass() != null && computeValue(type.getSuperclass()));
        }
    };

    /** Masks the literals. Returns 0 if tracing is over. */
    private static native int function(String sql);

    private Statements() {}

    static void addHooks(List<Hook> hooks) {
        new Statements().add(hooks);
    }

    private void add(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, CONNECTION, "prepareStatement", TEXT) {
            @Override
            Scope enter(Track track, Object self, final Object sql, Object second) {
                return new Scope() {
                    @Override
                    public void exit(Object statement, boolean threw) {
                        remember(statement, sql);
                    }
                };
            }
        }.also(CONNECTION, "prepareCall", TEXT));
        hooks.add(new Hook.Passive(SUBJECT, STATEMENT, "addBatch", TEXT) {
            @Override
            Scope enter(Track track, Object statement, Object sql, Object second) {
                remember(statement, sql);
                return null;
            }
        });
        Hook executing = new Hook.Passive(SUBJECT, STATEMENT, "execute", "(") {
            @Override
            Scope enter(Track track, Object statement, Object first, Object second) {
                if (!isWanted(track, statement)) {
                    return null;
                }
                String sql = first instanceof String ? cut((String) first) : prepared.get(statement);
                return run(track, sql == null ? "(a statement that was prepared before tracing began)" : sql);
            }
        };
        for (String kind : new String[] {"Query", "Update", "LargeUpdate", "Batch", "LargeBatch"}) {
            executing.also(STATEMENT, "execute" + kind, "(");
        }
        hooks.add(executing);
        hooks.add(ending("commit", "COMMIT"));
        hooks.add(ending("rollback", "ROLLBACK"));
    }

    private Hook ending(String method, final String sql) {
        return new Hook.Passive(SUBJECT, CONNECTION, method, "()") {
            @Override
            Scope enter(Track track, Object connection, Object first, Object second) {
                return isWanted(track, connection) ? run(track, sql) : null;
            }
        };
    }

    private void remember(Object statement, Object sql) {
        if (statement != null && sql != null) {
            prepared.put(statement, cut((String) sql));
        }
    }

    private static String cut(String sql) {
        return sql.length() > MAX_SQL ? sql.substring(0, MAX_SQL) + " \u2026" : sql;
    }

    /** A pool's statement calls the driver's, and a driver its own overloads. */
    private boolean isWanted(Track track, Object target) {
        return track != null && track.top != null && track.statement == null && isJdbc.get(target.getClass());
    }

    private Path run(Track track, String sql) {
        Integer function = functions.get(sql);
        if (function == null) {
            if (functions.size() >= MAX_CACHED) {
                functions.clear();
            }
            function = function(sql);
            functions.put(sql, function);
        }
        return function == 0 ? null : (track.statement = track.enter(track.top, function));
    }
}
