import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.LocalStreamEnvironment;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.fluss.flink.tiering.FlussLakeTieringEntrypoint;

/** Fluss's tiering job, with its own arguments, on a cluster inside this process and on loopback. */
final class TieringJob extends StreamExecutionEnvironment {
  public static void main(String[] arguments) throws Exception {
    initializeContextEnvironment(given -> {
      Configuration settings = new Configuration(given);
      for (String host : new String[] {"rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host"}) {
        settings.setString(host, "127.0.0.1");
      }
      settings.setString("rest.bind-port", "0");
      settings.setString("parallelism.default", "2");
      resetContextEnvironment();
      return new LocalStreamEnvironment(settings);
    });
    FlussLakeTieringEntrypoint.main(arguments);
    Thread.currentThread().join();
  }
}
