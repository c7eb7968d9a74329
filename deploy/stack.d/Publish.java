import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.api.CompressionType;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.PulsarClient;

/** Sends lines to Pulsar as Rengine's producer does: keyed, and in batches. Arguments: URL TOPIC COMPRESSION... */
public class Publish {
    public static void main(String[] arguments) throws Exception {
        List<String> lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().toList();
        int shares = arguments.length - 2;
        try (PulsarClient client = PulsarClient.builder().serviceUrl(arguments[0]).build()) {
            for (int share = 0; share < shares; share++) {
                try (Producer<byte[]> producer = client.newProducer()
                        .topic(arguments[1])
                        .compressionType(CompressionType.valueOf(arguments[2 + share]))
                        .batchingMaxPublishDelay(1, TimeUnit.SECONDS)
                        .blockIfQueueFull(true)
                        .create()) {
                    List<CompletableFuture<?>> sent = new ArrayList<>();
                    for (int line = share; line < lines.size(); line += shares) {
                        byte[] value = lines.get(line).getBytes(StandardCharsets.UTF_8);
                        sent.add(producer.newMessage().key("key-" + line).value(value).sendAsync());
                    }
                    producer.flush();
                    sent.forEach(CompletableFuture::join);
                }
            }
        }
    }
}
