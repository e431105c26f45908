// Sends standard input's lines with Apache Kafka's own client, once for each codec, to the topic PREFIX-CODEC.
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

public class Produce {
  /** Arguments: BROKERS PREFIX CODEC... */
  public static void main(String[] args) throws Exception {
    var lines = new String(System.in.readAllBytes(), StandardCharsets.UTF_8).split("\n");
    for (int at = 2; at < args.length; at++) {
      // Batches this large span several of each codec's blocks.
      Map<String, Object> settings =
          Map.of("bootstrap.servers", args[0], "compression.type", args[at], "batch.size", 200_000, "linger.ms", 1000);
      try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
        var sent = new ArrayList<Future<?>>();
        for (var line : lines) {
          var record = new ProducerRecord<>(args[1] + "-" + args[at], "key" + sent.size(), line);
          record.headers().add("origin", new byte[] {1, 2, 3});
          sent.add(producer.send(record));
        }
        producer.flush();
        for (var one : sent) one.get();
      }
    }
  }
}
