package shop;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;

/** An application's own helper, whose methods have JDBC's names but take values. */
final class DbConnection {
    static Connection current;

    private final Connection connection;

    DbConnection(Connection connection) {
        this.connection = connection;
    }

    static PreparedStatement prepareStatement(String sql, String value) throws SQLException {
        return prepareStatement(current, sql, value);
    }

    static PreparedStatement prepareStatement(Connection connection, String sql, String value) throws SQLException {
        PreparedStatement statement = connection.prepareStatement(sql);
        statement.setString(1, value);
        return statement;
    }

    PreparedStatement prepareStatement(String name) throws SQLException {
        return prepareStatement(connection, "insert into users values (?)", name);
    }

    int executeUpdate(String name) throws SQLException {
        return prepareStatement(name).executeUpdate();
    }

    void commit() throws SQLException {
        connection.clearWarnings();
    }
}
