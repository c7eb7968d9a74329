package weir.bench;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.functions.PatternProcessFunction;
import org.apache.flink.cep.nfa.aftermatch.AfterMatchSkipStrategy;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.SimpleCondition;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.util.Collector;

/**
 * Reads a file once for each line "pattern FILE" or "plain FILE" of standard input. Prints each match as
 * "ACCOUNT TIME", and then "idle". All the jobs share this JVM, so that the later ones run compiled code.
 *
 * <p>Argument: a folder for checkpoints.
 */
public final class Takeover {
  // Flink's bound is exclusive, and weir's inclusive.
  private static final Duration WITHIN = Duration.ofMinutes(15).plusMillis(1);

  private Takeover() {}

  public static void main(String[] arguments) throws Exception {
    var jobs = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = jobs.readLine(); line != null; line = jobs.readLine()) {
      String[] job = line.split(" ", 2);
      // CPU is what is compared, and one task uses the least.
      var flink = LocalCluster.environment(1, arguments[0]);
      // A slip into Kryo would slow Flink unfairly, so it fails the job.
      flink.configure(Configuration.fromMap(Map.of("pipeline.generic-types", "false")));
      KeyedStream<Action, String> actions = read(flink, job[1]);
      if (job[0].equals("pattern")) {
        CEP.pattern(actions, pattern()).inEventTime().process(new LastEvent()).print();
      } else {
        actions.sinkTo(new DiscardingSink<>());
      }
      flink.execute(job[0]);
      System.out.println("idle");
    }
    System.exit(0);
  }

  /** Both jobs do all of this, so the shuffle does not count as a cost of the pattern. */
  private static KeyedStream<Action, String> read(StreamExecutionEnvironment flink, String file) {
    var source = FileSource.forRecordStreamFormat(new TextLineInputFormat(), new Path(file)).build();
    WatermarkStrategy<Action> watermarks = WatermarkStrategy.<Action>forBoundedOutOfOrderness(Duration.ofSeconds(5))
        .withTimestampAssigner((action, recordTime) -> action.time);
    return flink
        .fromSource(source, WatermarkStrategy.noWatermarks(), "file")
        .flatMap(new Parser())
        .assignTimestampsAndWatermarks(watermarks)
        .keyBy(action -> action.account);
  }

  private static Pattern<Action, Action> pattern() {
    return Pattern.<Action>begin("fail", AfterMatchSkipStrategy.skipPastLastEvent())
        .where(SimpleCondition.of(action -> action.type.equals("login") && action.failed))
        .followedBy("change")
        .where(SimpleCondition.of(action -> action.type.equals("password_change")))
        .followedBy("transfer")
        .where(SimpleCondition.of(action -> action.type.equals("transfer") && action.value > 1000))
        .within(WITHIN);
  }

  /** A line as Jackson reads it. */
  public static class Line {
    public String id;
    public String type;
    public long observedTime;
    public Body body;
    public Event.Source source;
  }

  public static class Body {
    public String result;
    public double value;
  }

  /** Drops the types that no step names, as weir does before its matcher. */
  private static class Parser implements FlatMapFunction<String, Action> {
    private static final ObjectReader JSON = new ObjectMapper().readerFor(Line.class);
    private static final List<String> TYPES = List.of("login", "password_change", "transfer");

    @Override
    public void flatMap(String text, Collector<Action> out) throws IOException {
      Line line = JSON.readValue(text);
      if (TYPES.contains(line.type)) {
        Action action = new Action();
        action.account = line.source.principals[0];
        action.type = line.type;
        action.time = line.source.time;
        action.failed = "fail".equals(line.body.result);
        action.value = line.body.value;
        out.collect(action);
      }
    }
  }

  private static class LastEvent extends PatternProcessFunction<Action, String> {
    @Override
    public void processMatch(Map<String, List<Action>> match, Context context, Collector<String> out) {
      Action last = match.get("transfer").get(0);
      out.collect(last.account + " " + last.time);
    }
  }
}
