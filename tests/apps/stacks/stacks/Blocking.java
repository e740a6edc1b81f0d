package stacks;

import io.lettuce.core.RedisClient;
import io.lettuce.core.api.StatefulRedisConnection;
import java.io.IOException;
import java.util.concurrent.*;
import okhttp3.*;
import org.apache.hc.client5.http.classic.methods.HttpGet;
import org.apache.hc.client5.http.impl.classic.CloseableHttpClient;
import org.apache.hc.client5.http.impl.classic.HttpClients;
import org.apache.hc.core5.http.io.entity.EntityUtils;
import redis.clients.jedis.Jedis;
import redis.clients.jedis.JedisPool;
import redis.clients.jedis.Pipeline;

/** The ways of the servers that give each request a thread. The clients' pools are far smaller than the load. */
final class Blocking {
    private static final ExecutorService POOL = Executors.newFixedThreadPool(4);

    private static final class Apache4 {
        static final org.apache.http.client.HttpClient CLIENT =
                org.apache.http.impl.client.HttpClients.custom().disableAutomaticRetries().build();
    }

    private static final class Apache5 {
        static final CloseableHttpClient CLIENT = HttpClients.custom().disableAutomaticRetries().build();
    }

    private static final class Ok {
        static final OkHttpClient CLIENT = new OkHttpClient();
    }

    private static final class Jedises {
        static final JedisPool POOL = new JedisPool("127.0.0.1", Main.redisPort);
    }

    static final class Lettuce {
        static final StatefulRedisConnection<String, String> CONNECTION =
                RedisClient.create("redis://127.0.0.1:" + Main.redisPort).connect();
    }

    static String serve(String way, String header, String url) {
        if (way.equals("/back")) {
            return Truth.back(header);
        }
        int job = Truth.first(header);
        try {
            return go(way, job, Main.backend(url));
        } catch (Exception e) {
            return url != null ? "failed" : e.toString();
        }
    }

    private static String go(String way, int job, String url) throws Exception {
        switch (way) {
            case "/pool":
                return POOL.submit(() -> Truth.work(job)).get();
            case "/apache4":
                var old = new org.apache.http.client.methods.HttpGet(url);
                old.setHeader("job", "" + job);
                org.apache.http.util.EntityUtils.toString(Apache4.CLIENT.execute(old).getEntity());
                break;
            case "/apache5":
                HttpGet get = new HttpGet(url);
                get.setHeader("job", job);
                Apache5.CLIENT.execute(get, reply -> EntityUtils.toString(reply.getEntity()));
                break;
            case "/okhttp":
                try (Response reply = okCall(job, url).execute()) {
                    reply.body().string();
                }
                break;
            case "/okhttpQueued":
                return enqueue(job, url).get();
            case "/jedis":
                try (Jedis jedis = Jedises.POOL.getResource()) {
                    jedis.incr("secret-key");
                }
                break;
            case "/jedisPipeline":
                try (Jedis jedis = Jedises.POOL.getResource(); Pipeline pipeline = jedis.pipelined()) {
                    pipeline.set("secret-name", "secret-value");
                    pipeline.incr("secret-name");
                }
                break;
            case "/lettuce":
                Lettuce.CONNECTION.sync().incr("secret-key");
                break;
            case "/grpc":
                Rpc.call(job);
                break;
            case "/grpcRefused":
                Rpc.callNobody(url);
                break;
            default:
        }
        return Truth.work(job);
    }

    private static Call okCall(int job, String url) {
        return Ok.CLIENT.newCall(new Request.Builder().url(url).header("job", "" + job).build());
    }

    private static Future<String> enqueue(int job, String url) {
        CompletableFuture<String> done = new CompletableFuture<>();
        okCall(job, url).enqueue(new Callback() {
            public void onResponse(Call call, Response reply) throws IOException {
                reply.body().string();
                done.complete(Truth.work(job));
            }

            public void onFailure(Call call, IOException e) {
                done.completeExceptionally(e);
            }
        });
        return done;
    }
}
