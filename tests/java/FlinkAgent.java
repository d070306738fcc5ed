import java.util.ArrayList;
import java.util.List;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.table.api.*;
import org.apache.flink.types.Row;
import org.apache.flink.util.CloseableIterator;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;

/** Flink SQL with Fluss's connector, on a cluster inside this process, at a test's command. */
final class FlinkAgent extends Agent {
  private TableEnvironment tables;
  private JobClient job;
  private CloseableIterator<Row> rows;

  public static void main(String[] arguments) throws Exception {
    new FlinkAgent().serve();
  }

  void connect(JsonNode request) {
    Configuration settings = new Configuration();
    request.get("settings").fields().forEachRemaining(each -> settings.setString(each.getKey(), each.getValue().asText()));
    tables = TableEnvironment.create(settings);
  }

  /** Waits for the statement to end, and gives its rows. */
  Object execute(JsonNode request) throws Exception {
    TableResult result = tables.executeSql(request.get("sql").asText());
    List<Object> all = new ArrayList<>();
    result.collect().forEachRemaining(row -> all.add(show(row)));
    return all;
  }

  /** Starts a job that has no end. */
  void start(JsonNode request) {
    TableResult result = tables.executeSql(request.get("sql").asText());
    job = result.getJobClient().orElseThrow();
    rows = result.collect();
  }

  Object take(JsonNode request) {
    List<Object> taken = new ArrayList<>();
    while (taken.size() < request.get("count").asInt()) taken.add(show(rows.next()));
    return taken;
  }

  void cancel(JsonNode request) throws Exception {
    var ended = job.getJobExecutionResult().handle((result, failure) -> null);
    job.cancel().get();
    ended.get();
  }

  private static List<Object> show(Row row) {
    List<Object> fields = new ArrayList<>(List.of(row.getKind().shortString()));
    for (int i = 0; i < row.getArity(); i++) fields.add(row.getField(i));
    return fields;
  }
}
