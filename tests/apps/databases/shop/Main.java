package shop;

import com.zaxxer.hikari.HikariDataSource;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;

/** Has a pool for each URL. Runs the method of {@link Jobs} that a line names, on the pool it numbers. */
public final class Main {
    public static void main(String[] urls) throws Exception {
        // The pool then checks a connection each time that it lends it.
        System.setProperty("com.zaxxer.hikari.aliveBypassWindowMs", "-1");
        List<Jobs> jobs = new ArrayList<>();
        for (String url : urls) {
            HikariDataSource pool = new HikariDataSource();
            pool.setJdbcUrl(url);
            pool.setMaximumPoolSize(1);
            jobs.add(new Jobs(pool));
        }
        System.out.println("ready");
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null; ) {
            String[] words = line.split(" ", 3);
            Jobs target = jobs.get(Integer.parseInt(words[0]));
            Object result = words.length == 2
                    ? Jobs.class.getMethod(words[1]).invoke(target)
                    : Jobs.class.getMethod(words[1], String.class).invoke(target, words[2]);
            System.out.println("done " + result);
        }
    }
}
