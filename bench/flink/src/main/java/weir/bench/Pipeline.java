package weir.bench;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** weir's main job in Flink: Kafka to ODS, and through ten-minute windows to DWS. */
final class Pipeline {
  static final int SINKS = 2;

  private Pipeline() {}

  static void define(StreamExecutionEnvironment flink, String brokers, String topic, String schema, Layout layout) {
    KafkaSource<Event> source = KafkaSource.<Event>builder()
        .setBootstrapServers(brokers)
        .setTopics(topic)
        .setGroupId(schema)
        .setStartingOffsets(OffsetsInitializer.earliest())
        .setBounded(OffsetsInitializer.latest())
        .setValueOnlyDeserializer(new Parser())
        .build();
    WatermarkStrategy<Event> watermarks = WatermarkStrategy.<Event>forBoundedOutOfOrderness(Duration.ofSeconds(5))
        .withTimestampAssigner((event, recordTime) -> event.source.time);

    // The ODS sink is chained to the source, so whole events are never serialized.
    DataStream<Event> events = flink.fromSource(source, watermarks, "kafka");
    events.sinkTo(new HBaseSink<Event>(schema + ":t_ods_event", event -> Rows.ods(layout, event)));
    events
        .map(new Measure())
        .keyBy(reading -> reading.key)
        .window(TumblingEventTimeWindows.of(Duration.ofMinutes(10)))
        .aggregate(new Window.Aggregate(), new Label())
        .sinkTo(new HBaseSink<Window>(schema + ":t_dws_event_with_aggregated_of_10m", window -> Rows.dws(layout, window)));
  }

  private static class Parser extends AbstractDeserializationSchema<Event> {
    private static final ObjectReader JSON = new ObjectMapper().readerFor(Event.class);

    @Override
    public Event deserialize(byte[] record) throws IOException {
      Main.span.eventRead();
      return JSON.readValue(record);
    }
  }

  private static class Measure implements MapFunction<Event, Reading> {
    @Override
    public Reading map(Event event) {
      Reading reading = new Reading();
      reading.key = event.source.principals[0] + ':' + event.type;
      reading.value = Double.parseDouble(event.body);
      return reading;
    }
  }

  private static class Label implements WindowFunction<Window, Window, String, TimeWindow> {
    @Override
    public void apply(String key, TimeWindow period, Iterable<Window> aggregate, Collector<Window> out) {
      Window window = aggregate.iterator().next();
      window.key = key;
      window.start = period.getStart();
      window.end = period.getEnd();
      out.collect(window);
    }
  }
}
