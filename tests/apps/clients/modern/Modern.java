package clients;

import java.io.InputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse.BodyHandlers;

/** The part of {@link Clients} that needs Java 11. */
public final class Modern implements Clients.Opener {
    private final HttpClient client = HttpClient.newHttpClient();

    @Override
    public InputStream open(String url, String traceparent, boolean waits) throws Exception {
        HttpRequest.Builder request = HttpRequest.newBuilder(URI.create(url));
        if (traceparent != null) {
            request.header("TraceParent", traceparent);
        }
        return waits
                ? client.send(request.build(), BodyHandlers.ofInputStream()).body()
                : client.sendAsync(request.build(), BodyHandlers.ofInputStream()).get().body();
    }
}
