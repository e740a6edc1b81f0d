package clients;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.net.HttpURLConnection;
import java.net.URL;

/** Makes a request for each line on stdin: a client, what to do with the body, a URL, and perhaps a traceparent. */
public final class Clients {
    public interface Opener {
        InputStream open(String url, String traceparent, boolean waits) throws Exception;
    }

    private static Opener modern;

    public static void main(String[] arguments) throws Exception {
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = lines.readLine()) != null; ) {
            String[] words = line.split(" ");
            if (modern == null && !words[0].equals("urlConnection")) {
                modern = (Opener) Class.forName("clients.Modern").getConstructor().newInstance();
            }
            System.out.println("done " + request(words[0], words[1], words[2], words.length > 3 ? words[3] : null));
        }
    }

    static String request(String client, String use, String url, String traceparent) throws Exception {
        try {
            InputStream body = client.equals("urlConnection")
                    ? connect(url, traceparent)
                    : modern.open(url, traceparent, client.equals("send"));
            if (use.equals("close")) {
                body.close();
            }
            StringBuilder text = new StringBuilder();
            for (int next; use.equals("read") && (next = body.read()) >= 0; ) {
                text.append((char) next);
            }
            return text.toString();
        } catch (IOException | java.util.concurrent.ExecutionException e) {
            return "failed";
        }
    }

    private static InputStream connect(String url, String traceparent) throws IOException {
        HttpURLConnection connection = (HttpURLConnection) new URL(url).openConnection();
        connection.setConnectTimeout(300);
        if (traceparent != null) {
            connection.setRequestProperty("TraceParent", traceparent);
        }
        return connection.getInputStream();
    }
}
