package neighbours;

import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.Collections;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;

/** Calls itself through both of the JDK's clients, and prints a tally of the replies as JSON. */
public final class Shop extends HttpServlet {
    static int price(int count) {
        return 10 * count;
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        String reply = Collections.list(request.getHeaders("traceparent")).size() + " parents";
        if (request.getRequestURI().equals("/outer")) {
            try (InputStream inner = URI.create("http://127.0.0.1:8080/inner").toURL().openStream()) {
                reply += ", then " + new String(inner.readAllBytes());
            }
        }
        response.getWriter().print(CompletableFuture.supplyAsync(() -> price(1)).join() + " with " + reply);
    }

    public static void main(String[] arguments) throws Exception {
        Tomcat tomcat = new Tomcat();
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        Context context = tomcat.addContext("", null);
        Tomcat.addServlet(context, "shop", new Shop());
        context.addServletMappingDecoded("/*", "shop");
        tomcat.start();
        HttpClient client = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
        HttpRequest request = HttpRequest.newBuilder(URI.create("http://127.0.0.1:8080/outer")).build();
        Map<String, Integer> tally = new TreeMap<>();
        for (int count = 0; count < 100; count++) {
            tally.merge('"' + client.send(request, HttpResponse.BodyHandlers.ofString()).body() + '"', 1, Integer::sum);
            Thread.sleep(15);
        }
        tomcat.stop();
        System.out.println(tally.toString().replace('=', ':'));
        System.exit(0);
    }
}
