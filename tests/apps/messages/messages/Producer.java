package messages;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.Map;
import java.util.concurrent.Executors;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Producer BROKER serves /TOPIC, and sends the job in a header there. All orders have one traceparent. */
public final class Producer {
    private static final String IDS = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    private static KafkaProducer<String, String> producer;

    static void serve(HttpExchange exchange) throws IOException {
        String job = exchange.getRequestHeaders().getFirst("job");
        String topic = exchange.getRequestURI().getPath().substring(1);
        var record = new ProducerRecord<>(topic, "secret " + job, job + " secret");
        if (topic.startsWith("orders")) {
            record.headers().add("traceparent", IDS.getBytes());
        }
        int status = 200;
        try {
            producer.send(record, (written, failure) -> Truth.work(job)).get();
        } catch (Exception e) {
            status = 500;
        }
        exchange.sendResponseHeaders(status, -1);
        exchange.close();
    }

    public static void main(String[] arguments) throws Exception {
        producer = new KafkaProducer<>(Map.of("bootstrap.servers", arguments[0]), new StringSerializer(), new StringSerializer());
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 1000);
        server.createContext("/", Producer::serve);
        server.setExecutor(Executors.newFixedThreadPool(50));
        server.start();
        System.out.println("ready " + server.getAddress().getPort());
    }
}
