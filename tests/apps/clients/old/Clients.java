package clients;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.ProxySelector;
import java.net.SocketAddress;
import java.net.URI;
import java.net.URL;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/** Makes a request for each line on stdin: a client, what to do with the body, a URL, and perhaps a traceparent. */
public final class Clients {
    public interface Opener {
        InputStream open(String url, String traceparent, boolean waits) throws Exception;
    }

    /** Delays some connections, as a slow name server would. */
    private static final class SlowRoutes extends ProxySelector {
        @Override
        public List<Proxy> select(URI address) {
            if (address.getPath().equals("/far")) {
                for (long end = System.nanoTime() + 150_000_000; System.nanoTime() < end; ) {
                    LockSupport.parkNanos(end - System.nanoTime());
                }
            }
            return Collections.singletonList(Proxy.NO_PROXY);
        }

        @Override
        public void connectFailed(URI address, SocketAddress proxy, IOException failure) {}
    }

    private static Opener modern;

    public static void main(String[] arguments) throws Exception {
        ProxySelector.setDefault(new SlowRoutes());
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
        if (traceparent != null) {
            connection.setRequestProperty("TraceParent", traceparent);
        }
        return connection.getInputStream();
    }
}
