package shop;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.sql.Statement;
import javax.sql.DataSource;

/** Every value that the database gets has "hunter" in it. */
public final class Jobs {
    private final DataSource pool;

    Jobs(DataSource pool) throws SQLException {
        this.pool = pool;
        run("drop table if exists users");
        run("create table users (name varchar(40))");
    }

    /** Returns the first column of the first row, if there is one. */
    public String run(String sql) throws SQLException {
        try (Connection connection = pool.getConnection();
                Statement statement = connection.createStatement()) {
            ResultSet rows = statement.execute(sql) ? statement.getResultSet() : null;
            return rows != null && rows.next() ? rows.getString(1) : "";
        }
    }

    /** As Spring ends them, and in the other ways that JDBC has. */
    public String transactions() throws SQLException {
        for (String ending : new String[] {"commit", "rollback", "switch", "close", "savepoint"}) {
            try (Connection connection = pool.getConnection()) {
                connection.setAutoCommit(false);
                Savepoint savepoint = ending.equals("savepoint") ? connection.setSavepoint() : null;
                try (PreparedStatement insert = DbConnection.prepareStatement(connection, "insert into users values (?)", "hunter")) {
                    insert.executeUpdate();
                }
                if (savepoint != null) {
                    connection.rollback(savepoint);
                    connection.releaseSavepoint(savepoint);
                }
                if (ending.equals("commit") || savepoint != null) {
                    connection.commit();
                } else if (ending.equals("rollback")) {
                    connection.rollback();
                }
                if (!ending.equals("close")) {
                    connection.setAutoCommit(true);
                }
            }
        }
        return run("select count(*) from users where name <> 'hunter2'");
    }

    /** What PostgreSQL's driver answers itself, and what it asks unbidden. */
    public int settings() throws SQLException {
        try (Connection connection = pool.getConnection()) {
            connection.setAutoCommit(false);
            connection.commit();
            connection.rollback();
            connection.setAutoCommit(true);
            connection.setTransactionIsolation(Connection.TRANSACTION_SERIALIZABLE);
            return connection.getTransactionIsolation();
        }
    }

    public String batches() throws SQLException {
        try (Connection connection = pool.getConnection();
                Statement plain = connection.createStatement();
                PreparedStatement prepared = connection.prepareStatement("delete from users where name = ?")) {
            plain.addBatch("delete from users where name = 'hunter0'");
            plain.clearBatch();
            plain.addBatch("insert into users values ('hunter1')");
            plain.addBatch("insert into users values ('hunter2')");
            plain.addBatch("update users set name = 'hunter3'");
            plain.executeBatch();
            plain.addBatch("insert into users values ('hunter4')");
            plain.addBatch("insert into users values ('hunter5')");
            plain.executeBatch();
            plain.executeBatch();
            for (String name : new String[] {"hunter3", "hunter4"}) {
                prepared.setString(1, name);
                prepared.addBatch();
            }
            prepared.executeBatch();
        }
        return run("select count(*) from users");
    }

    /** Through classes that are named like a driver's, and are none. */
    public int lookalikes() throws SQLException {
        try (Connection connection = pool.getConnection()) {
            DbConnection own = new DbConnection(connection);
            DbConnection.current = connection;
            int rows = DbConnection.prepareStatement("insert into users values (?)", "hunter1").executeUpdate();
            rows += own.prepareStatement("hunter2").executeUpdate();
            rows += own.executeUpdate("hunter3");
            own.commit();
            return rows;
        }
    }
}
