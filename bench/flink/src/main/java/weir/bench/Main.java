package weir.bench;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Locale;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;

/**
 * Runs the pipeline on a local cluster once for each line "TOPIC SCHEMA" of standard input, and then prints "idle".
 * All the jobs share this JVM, so that the later ones run compiled code.
 *
 * <p>Arguments: the layout, the brokers, ZooKeeper's port, and a folder for checkpoints.
 */
public final class Main {
  static volatile Connection hbase;
  static volatile Span span;

  private Main() {}

  public static void main(String[] arguments) throws Exception {
    Layout layout = Layout.valueOf(arguments[0].toUpperCase(Locale.ROOT));
    var client = HBaseConfiguration.create();
    client.set("hbase.zookeeper.quorum", "127.0.0.1:" + arguments[2]);
    hbase = ConnectionFactory.createConnection(client);

    // More tasks than the topic has partitions would stand idle.
    int parallelism = Math.min(4, Runtime.getRuntime().availableProcessors());

    var jobs = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = jobs.readLine(); line != null; line = jobs.readLine()) {
      String[] job = line.split(" ");
      span = new Span(Pipeline.SINKS * parallelism);
      var flink = LocalCluster.environment(parallelism, arguments[3]);
      Pipeline.define(flink, arguments[1], job[0], job[1], layout);
      flink.execute(job[1]);
      System.out.println("idle");
    }
    System.exit(0);
  }
}
