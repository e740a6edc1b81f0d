package truth;

import jakarta.servlet.http.HttpServletRequest;
import java.io.IOException;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.URL;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Scanner;

/** Passes a request on, with its number, to another server or a database. */
final class Onward {
    interface Sender {
        String send(String url, int job, boolean waits) throws Exception;
    }

    private static Sender httpClient;
    private static Connection database;
    private static PreparedStatement preparedEarly;

    private Onward() {}

    static String request(HttpServletRequest request, int job) throws Exception {
        String url = request.getParameter("to");
        String way = request.getParameter("by");
        try {
            return way.equals("urlConnection") ? connect(url, job) : httpClient().send(url, job, way.equals("send"));
        } catch (IOException | java.util.concurrent.ExecutionException e) {
            return "failed";
        }
    }

    private static String connect(String url, int job) throws IOException {
        HttpURLConnection connection = (HttpURLConnection) new URL(url).openConnection();
        connection.setRequestProperty("x-job", Integer.toString(job));
        connection.setReadTimeout(url.contains("/sleep") ? 1500 : 60_000);
        if (job % 2 == 0 && url.endsWith("/jitter")) {
            connection.setDoOutput(true);
            connection.getOutputStream().write('a');
        }
        try (InputStream body = connection.getInputStream()) {
            return new Scanner(body).useDelimiter("\\A").next();
        }
    }

    private static synchronized Sender httpClient() throws ReflectiveOperationException {
        if (httpClient == null) {
            httpClient = (Sender) Class.forName("truth.HttpClientSender").getDeclaredConstructor().newInstance();
        }
        return httpClient;
    }

    static synchronized int query() throws SQLException {
        if (database == null) {
            database = DriverManager.getConnection(System.getProperty("database"));
            database.createStatement().execute("create table users (name varchar(40), pin int)");
            preparedEarly = database.prepareStatement("delete from users");
            database.setAutoCommit(false);
        }
        preparedEarly.execute();
        try (Statement plain = database.createStatement();
                PreparedStatement insert = database.prepareStatement("insert into users values (?, 4242)")) {
            plain.executeUpdate("insert into users\n  values ('hunter2', 31337) -- by hunter2");
            for (int row = 0; row < 3; row++) {
                insert.setString(1, "hunter" + row);
                insert.addBatch();
            }
            insert.executeBatch();
            database.commit();
            try {
                plain.execute("select nothing from nowhere");
            } catch (SQLException expected) {
                database.rollback();
            }
            ResultSet rows = plain.executeQuery("select count(*) from users where name <> 'hunter1'");
            rows.next();
            return rows.getInt(1);
        }
    }
}
