package java.ajaxtrace;

import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** JDBC statements, each a call of a function that is named for its SQL. */
@Integration
final class Jdbc {
    private static final String SUBJECT = "SQL statements";
    private static final String STATEMENT = "+java/sql/Statement";
    private static final String CONNECTION = "+java/sql/Connection";
    private static final String TEXT = "(Ljava/lang/String;";

    /** What JDBC lets follow the SQL. An overload of somebody's own may take anything first. */
    private static final String[] WITH_KEYS = {")", "I)", "[I)", "[Ljava/lang/String;)"};

    private static final String[] WITH_CURSOR = {"II)", "III)"};

    private static final String SETTERS = "setByte|setShort|setInt|setLong|setFloat|setDouble|setBigDecimal|setString|setNString|"
            + "setObject|setBytes|setDate|setTime|setTimestamp|setArray";

    private static final String PREPARED_EARLIER = "(a statement that was prepared before tracing began)";
    private static final String FILLED_EARLIER = "(a batch that was filled before tracing began)";

    /** A batch is named for this many different statements at most. */
    private static final int MAX_NAMED = 8;

    /** These only pass calls on. The driver beneath them tells the dialect, and what is really sent. */
    private static final String[] WRAPPERS = {
        "com.zaxxer.hikari.", "org.apache.commons.dbcp", "org.apache.tomcat.", "com.mchange.", "io.agroal.",
        "com.alibaba.druid.", "org.jboss.jca.", "oracle.ucp.", "com.atomikos.", "com.ibm.ws.rsadapter.",
        "software.amazon.jdbc.", "org.jooq.", "com.p6spy.", "net.ttddyy.", "io.opentelemetry.",
    };

    private enum Role {
        NONE,
        DRIVER,
        POSTGRESQL
    }

    /** What is known of a connection. */
    private static final class Transaction {
        /** No statement has run since it last ended. */
        boolean isEmpty;

        /** Within {@code setAutoCommit}, where some drivers commit whether or not there is need. */
        boolean isSwitching;
    }

    /** What is known of a statement. */
    private static final class Known {
        /** Null if it was made before tracing began. */
        final Transaction transaction;

        /** Null unless it is prepared. */
        final String sql;

        /** The batch so far: rows for its own SQL, a text for each function, and any beyond those. */
        boolean hasRows;

        Map<Integer, String> texts;
        boolean hasMore;

        /** What is bound to it, if that is recorded. */
        List<Object> values;

        Known(Transaction transaction, String sql) {
            this.transaction = transaction;
            this.sql = sql;
        }

        synchronized void add(int function, String text) {
            texts = texts == null ? new LinkedHashMap<Integer, String>() : texts;
            if (!texts.containsKey(function)) {
                hasMore |= texts.size() == MAX_NAMED;
                if (texts.size() < MAX_NAMED) {
                    texts.put(function, text);
                }
            }
        }

        synchronized String[] takeBatch() {
            List<String> all = texts == null ? new ArrayList<String>() : new ArrayList<>(texts.values());
            if (hasRows) {
                all.add(sql == null ? PREPARED_EARLIER : sql);
            }
            if (hasMore) {
                all.add(all.isEmpty() ? FILLED_EARLIER : SqlNames.MORE);
            }
            texts = null;
            hasRows = hasMore = false;
            return all.toArray(new String[0]);
        }
    }

    private final Identities<Known> statements = new Identities<>("the text of some " + SUBJECT);
    private final Identities<Transaction> transactions = new Identities<>("the state of some JDBC connections");
    private final SqlNames names = new SqlNames();
    private final Getter transactionState = new Getter("getTransactionState");

    private final ClassValue<Role> roles = new ClassValue<Role>() {
        @Override
        protected Role computeValue(Class<?> type) {
            for (String wrapper : WRAPPERS) {
                if (type.getName().startsWith(wrapper)) {
                    return Role.NONE;
                }
            }
            if (Proxy.isProxyClass(type)) {
                return Role.NONE;
            }
            return type.getName().equals("org.postgresql.jdbc.PgConnection") ? Role.POSTGRESQL : Role.DRIVER;
        }
    };

    Jdbc(Integrations all) {
        List<Hook> hooks = all.library("a JDBC driver", null, SUBJECT).newVariant();
        followStatements(hooks);
        followBatches(hooks);
        followConnections(hooks);
        Library values = all.library("a JDBC driver", null, "the values of " + SUBJECT);
        values.isWanted = all.recordsValues;
        followValues(values.newVariant());
    }

    /** A hook on a driver's own objects. */
    private abstract class OnDriver extends Hook.Passive {
        OnDriver(String owner, String method, String descriptorPrefix) {
            super(SUBJECT, owner, method, descriptorPrefix);
        }

        /** The track is null unless a statement that began now would be recorded. */
        abstract Scope enter(Track track, Object self, Object first) throws Exception;

        @Override
        final Scope enter(Track track, Object self, Object first, Object second) throws Exception {
            // A driver calls its own overloads, and runs statements within others.
            boolean isWanted = track != null && track.top != null && track.statement == null;
            return roles.get(self.getClass()) == Role.NONE ? null : enter(isWanted ? track : null, self, first);
        }

        final OnDriver withText(String owner, String method, String[] endings) {
            for (String ending : endings) {
                also(owner, method, TEXT + ending);
            }
            return this;
        }
    }

    private void followStatements(List<Hook> hooks) {
        hooks.add(new OnDriver(CONNECTION, "createStatement", "()") {
            @Override
            Scope enter(Track track, final Object connection, final Object sql) {
                return new Scope() {
                    @Override
                    public void exit(Object statement, boolean threw) {
                        if (statement != null) {
                            String text = sql == null ? null : SqlNames.cut((String) sql);
                            statements.put(statement, new Known(transactionOf(connection), text));
                        }
                    }
                };
            }
        }.withText(CONNECTION, "prepareStatement", WITH_KEYS)
                .withText(CONNECTION, "prepareStatement", WITH_CURSOR)
                .withText(CONNECTION, "prepareCall", WITH_CURSOR)
                .also(CONNECTION, "prepareCall", TEXT + ")")
                .also(CONNECTION, "createStatement", "(II"));

        // PostgreSQL's driver sends statements of its own by the first.
        OnDriver executing = new OnDriver(STATEMENT, "executeWithFlags", TEXT + "I)") {
            @Override
            Scope enter(Track track, Object statement, Object text) {
                Known known = working(statement);
                if (track == null) {
                    return null;
                }
                String sql = text != null ? SqlNames.cut((String) text) : known == null ? null : known.sql;
                Path call = run(track, names.of(statement, sql == null ? PREPARED_EARLIER : sql));
                if (call != null && known != null && known.values != null && Values.areWanted(track)) {
                    for (Object value : known.values) {
                        Values.add(call, value);
                    }
                }
                return call;
            }
        };
        for (String method : new String[] {"execute", "executeQuery", "executeUpdate", "executeLargeUpdate"}) {
            executing.withText(STATEMENT, method, WITH_KEYS).also(STATEMENT, method, "()");
        }
        hooks.add(executing);
    }

    private void followValues(List<Hook> hooks) {
        for (final String setters : new String[] {"setBoolean", "setNull", SETTERS}) {
            hooks.add(new Hook.Passive(SUBJECT, "+java/sql/PreparedStatement", setters, "(I") {
                @Override
                Scope enter(Track track, Object statement, Object number, Object value) {
                    Known known = statements.get(statement);
                    int index = ((Long) number).intValue() - 1;
                    if (known == null || index < 0 || index >= Wire.MAX_VALUES) {
                        return null;
                    }
                    known.values = known.values != null ? known.values : new ArrayList<Object>();
                    while (known.values.size() <= index) {
                        known.values.add(null);
                    }
                    Object bound = setters.equals("setBoolean") ? Boolean.valueOf((Long) value != 0) : Values.plain(value);
                    known.values.set(index, setters.equals("setNull") ? null : bound);
                    return null;
                }
            }.sees(0, 1));
        }
    }

    private void followBatches(List<Hook> hooks) {
        hooks.add(new OnDriver(STATEMENT, "addBatch", "()") {
            @Override
            Scope enter(Track track, Object statement, Object text) {
                Known known = statements.get(statement);
                if (known == null) {
                    known = new Known(null, null);
                    known.hasMore = text != null;
                    statements.put(statement, known);
                }
                if (text == null) {
                    known.hasRows = true;
                } else if (track != null) {
                    String sql = SqlNames.cut((String) text);
                    known.add(names.of(statement, sql), sql);
                } else {
                    known.hasMore = true;
                }
                return null;
            }
        }.also(STATEMENT, "addBatch", TEXT + ")"));
        hooks.add(new OnDriver(STATEMENT, "clearBatch", "()") {
            @Override
            Scope enter(Track track, Object statement, Object none) {
                Known known = statements.get(statement);
                if (known != null) {
                    known.takeBatch();
                }
                return null;
            }
        });
        hooks.add(new OnDriver(STATEMENT, "executeBatch", "()") {
            @Override
            Scope enter(Track track, Object statement, Object none) {
                Known known = working(statement);
                String[] texts = known == null ? new String[] {FILLED_EARLIER} : known.takeBatch();
                return track == null || texts.length == 0 ? null : run(track, names.ofBatch(statement, texts));
            }
        }.also(STATEMENT, "executeLargeBatch", "()"));
    }

    private void followConnections(List<Hook> hooks) {
        hooks.add(ending("commit", "COMMIT"));
        hooks.add(ending("rollback", "ROLLBACK"));
        hooks.add(sending("setSavepoint", "(", "SAVEPOINT"));
        hooks.add(sending("releaseSavepoint", "(Ljava/sql/Savepoint;)", "RELEASE SAVEPOINT"));
        hooks.add(sending("rollback", "(Ljava/sql/Savepoint;)", "ROLLBACK TO SAVEPOINT"));
        hooks.add(new OnDriver(CONNECTION, "isValid", "(I)") {
            @Override
            Scope enter(Track track, Object connection, Object none) {
                return track == null ? null : run(track, names.ofCheck());
            }
        });
        hooks.add(new OnDriver(CONNECTION, "setAutoCommit", "(Z)") {
            @Override
            Scope enter(Track track, Object connection, Object none) {
                final Transaction transaction = transactionOf(connection);
                transaction.isSwitching = true;
                return new Scope() {
                    @Override
                    public void exit(Object none, boolean threw) {
                        transaction.isSwitching = false;
                    }
                };
            }
        });
    }

    private Hook ending(String method, final String sql) {
        return new OnDriver(CONNECTION, method, "()") {
            @Override
            Scope enter(Track track, Object connection, Object none) throws ReflectiveOperationException {
                Transaction transaction = transactionOf(connection);
                boolean isNeedless = transaction.isSwitching && transaction.isEmpty;
                transaction.isEmpty = true;
                // PostgreSQL's driver sends nothing unless a transaction is open, and knows whether one is.
                if (track != null && roles.get(connection.getClass()) == Role.POSTGRESQL) {
                    isNeedless = transactionState.get(connection).toString().equals("IDLE");
                }
                return track == null || isNeedless ? null : run(track, names.of(connection, sql));
            }
        };
    }

    private Hook sending(String method, String descriptorPrefix, final String sql) {
        return new OnDriver(CONNECTION, method, descriptorPrefix) {
            @Override
            Scope enter(Track track, Object connection, Object first) {
                return track == null ? null : run(track, names.of(connection, sql));
            }
        };
    }

    private Transaction transactionOf(Object connection) {
        Transaction transaction = transactions.get(connection);
        if (transaction == null) {
            transaction = new Transaction();
            transactions.put(connection, transaction);
        }
        return transaction;
    }

    /** Notes that a statement runs. Returns null if it was made before tracing began. */
    private Known working(Object statement) {
        Known known = statements.get(statement);
        if (known != null && known.transaction != null) {
            known.transaction.isEmpty = false;
        }
        return known;
    }

    private static Path run(Track track, int function) {
        return function == 0 ? null : (track.statement = track.enter(track.top, function));
    }
}
