package weir.bench;

import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** The settings that every job runs with. */
final class LocalCluster {
  private LocalCluster() {}

  static StreamExecutionEnvironment environment(int parallelism, String checkpoints) {
    Map<String, String> settings = Map.of(
        "pipeline.object-reuse", "true",
        "state.backend.type", "hashmap",
        "execution.checkpointing.interval", "10s",
        "execution.checkpointing.dir", "file://" + checkpoints,
        "restart-strategy.type", "disable",
        "rest.bind-address", "127.0.0.1",
        "rest.bind-port", "0",
        "jobmanager.bind-host", "127.0.0.1",
        "taskmanager.bind-host", "127.0.0.1");
    return StreamExecutionEnvironment.createLocalEnvironment(parallelism, Configuration.fromMap(settings));
  }
}
