import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Random;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;

/** Fills a topic with page views, re-keys them with Kafka Streams, or sums a topic's records. */
final class Rekeying {
  public record View(long ts, String uid, String pid) {}

  public record Key(String uid) {}

  private static final ObjectMapper JSON = new ObjectMapper();
  private static final ObjectReader VIEWS_IN = JSON.readerFor(View.class);
  private static final ObjectWriter VIEWS_OUT = JSON.writerFor(View.class);
  private static final ObjectWriter KEYS_OUT = JSON.writerFor(Key.class);

  /** Takes the action and an address. Then come topics, each with its number of records. */
  public static void main(String[] arguments) throws Exception {
    for (int i = 2; i < arguments.length; i += 2) {
      int count = Integer.parseInt(arguments[i + 1]);
      switch (arguments[0]) {
        case "fill" -> fill(arguments[1], arguments[i], count);
        case "sum" -> sum(arguments[1], arguments[i], count);
        default -> rekey(arguments[1], arguments[i], count);
      }
    }
  }

  private static void fill(String address, String topic, int count) throws IOException {
    Map<String, Object> settings = Map.of("bootstrap.servers", address, "batch.size", 256 << 10, "linger.ms", 50);
    Random random = new Random(1);
    try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
      for (int i = 0; i < count; ++i) {
        View view = new View(1_700_000_000_000L + i, "user_" + random.nextInt(100_000), "page_" + random.nextInt(1000));
        producer.send(new ProducerRecord<>(topic, VIEWS_OUT.writeValueAsBytes(view)));
      }
    }
  }

  /** Prints a hash of the committed records' partitions, keys, values and times. */
  private static void sum(String address, String topic, int count) {
    Map<String, Object> settings = Map.of("bootstrap.servers", address, "isolation.level", "read_committed", "max.poll.records", 10_000);
    try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      List<TopicPartition> partitions = new ArrayList<>();
      consumer.partitionsFor(topic).forEach(each -> partitions.add(new TopicPartition(topic, each.partition())));
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      Map<TopicPartition, Long> ends = consumer.endOffsets(partitions);
      long sum = 0;
      while (partitions.stream().anyMatch(each -> consumer.position(each) < ends.get(each))) {
        for (ConsumerRecord<byte[], byte[]> record : consumer.poll(Duration.ofMillis(100))) {
          sum += (record.partition() + 1L) * Arrays.hashCode(record.key()) * Arrays.hashCode(record.value()) + record.timestamp();
          --count;
        }
      }
      if (count != 0) {
        throw new IllegalStateException(topic + " lacks " + count + " records");
      }
      System.out.println(sum);
    }
  }

  /** Prints a line when it has committed all, and waits for one. */
  private static void rekey(String address, String topic, int count) throws Exception {
    CountDownLatch left = new CountDownLatch(count);
    StreamsBuilder builder = new StreamsBuilder();
    builder.stream(topic, Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
        .map((key, value) -> {
          left.countDown();
          try {
            View view = VIEWS_IN.readValue(value);
            return KeyValue.pair(KEYS_OUT.writeValueAsBytes(new Key(view.uid())), VIEWS_OUT.writeValueAsBytes(view));
          } catch (IOException failure) {
            throw new UncheckedIOException(failure);
          }
        })
        .to(topic + "_streams", Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));
    Properties settings = new Properties();
    settings.putAll(Map.of("bootstrap.servers", address, "application.id", topic, "processing.guarantee", "exactly_once_v2",
        "state.dir", "state", "producer.batch.size", 256 << 10));
    try (KafkaStreams streams = new KafkaStreams(builder.build(), settings)) {
      streams.start();
      left.await();
    }
    System.out.println("done");
    System.in.read();
  }
}
