package com.example.usercheck;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Statement;

/** Asks the database about one name after another, which is the demo's planted problem. */
final class Accounts {
    private final Connection database = DriverManager.getConnection("jdbc:h2:mem:");

    Accounts() throws SQLException {
        try (Statement statement = database.createStatement()) {
            statement.execute("create table accounts (name varchar) as select"
                    + " case when x < 60 then 'duke' else 'user' end || x from system_range(1, 40000)");
        }
    }

    String firstFree(String name) throws SQLException {
        for (int number = 1; ; number++) {
            try (PreparedStatement query = database.prepareStatement("select count(*) from accounts where name = ?")) {
                query.setString(1, name + number);
                var rows = query.executeQuery();
                if (rows.next() && rows.getInt(1) == 0) {
                    return name + number;
                }
            }
        }
    }
}
