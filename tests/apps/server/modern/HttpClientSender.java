package truth;

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;

/** The part of {@link Onward} that needs Java 11. */
final class HttpClientSender implements Onward.Sender {
    private final HttpClient client = HttpClient.newBuilder().followRedirects(HttpClient.Redirect.ALWAYS).build();

    @Override
    public String send(String url, int job, boolean waits) throws Exception {
        HttpRequest request = HttpRequest.newBuilder(URI.create(url))
                .header("x-job", Integer.toString(job))
                .timeout(Duration.ofMillis(url.contains("/sleep") ? 1500 : 60_000))
                .build();
        if (waits) {
            return client.send(request, HttpResponse.BodyHandlers.ofString()).body();
        }
        return client.sendAsync(request, HttpResponse.BodyHandlers.ofString()).thenApply(reply -> {
            HandOffs.work(job);
            return reply.body();
        }).get();
    }
}
