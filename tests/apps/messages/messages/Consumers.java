package messages;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.concurrent.Semaphore;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.listener.MessageListener;

/** Consumers BROKER TOPIC…. A loop and Spring each take every record. A line of stdin waits for so many. */
public final class Consumers {
    private static final Semaphore TAKEN = new Semaphore(0);

    static void inLoop(ConsumerRecord<String, String> record) {
        Truth.work(record.value());
    }

    static void inSpring(ConsumerRecord<String, String> record) {
        Truth.work(record.value());
        TAKEN.release();
    }

    static void afterBatch() {}

    static Map<String, Object> settings(String broker, String group) {
        return Map.of("bootstrap.servers", broker, "group.id", group, "auto.offset.reset", "earliest",
                "key.deserializer", StringDeserializer.class, "value.deserializer", StringDeserializer.class);
    }

    static void poll(KafkaConsumer<String, String> consumer) {
        while (true) {
            var records = consumer.poll(Duration.ofMillis(200));
            records.forEach(record -> {});
            for (var record : records) {
                inLoop(record);
            }
            afterBatch();
            TAKEN.release(records.count());
        }
    }

    public static void main(String[] arguments) throws Exception {
        List<String> topics = List.of(arguments).subList(1, arguments.length);
        var consumer = new KafkaConsumer<String, String>(settings(arguments[0], topics + "loop"));
        consumer.subscribe(topics);
        new Thread(() -> poll(consumer)).start();
        var properties = new ContainerProperties(topics.toArray(new String[0]));
        properties.setMessageListener((MessageListener<String, String>) Consumers::inSpring);
        var factory = new DefaultKafkaConsumerFactory<String, String>(settings(arguments[0], topics + "spring"));
        new KafkaMessageListenerContainer<>(factory, properties).start();
        System.out.println("ready");
        for (Scanner lines = new Scanner(System.in); lines.hasNextLine(); System.out.println("done")) {
            TAKEN.acquire(Integer.parseInt(lines.nextLine()));
        }
    }
}
