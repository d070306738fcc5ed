import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.apache.fluss.client.*;
import org.apache.fluss.client.table.Table;
import org.apache.fluss.client.table.scanner.ScanRecord;
import org.apache.fluss.client.table.scanner.log.*;
import org.apache.fluss.client.table.writer.*;
import org.apache.fluss.config.Configuration;
import org.apache.fluss.metadata.*;
import org.apache.fluss.row.*;
import org.apache.fluss.types.DataTypes;

/** The work of native.cc, with Fluss's Java client. */
final class JavaClient {
  private static final int BUCKETS = 4;
  private static final long KEYS = 100_000;

  private interface Work {
    void run() throws Exception;
  }

  private JavaClient() {}

  public static void main(String[] arguments) throws Exception {
    List<Object[]> events = Files.readAllLines(Path.of(arguments[1])).stream().map(JavaClient::parse).toList();
    Configuration settings = new Configuration();
    settings.setString("bootstrap.servers", arguments[0]);
    try (Connection connection = ConnectionFactory.createConnection(settings)) {
      for (int round = Integer.parseInt(arguments[3]); round > 0; round--) {
        round(connection, events, Long.parseLong(arguments[2]));
      }
    }
    System.exit(0);
  }

  private static Object[] parse(String line) {
    String[] words = line.split(" ");
    Object[] fields = {Long.valueOf(words[0]), Double.valueOf(words[1]), Integer.valueOf(words[2]), null, null, null, null, null};
    for (int i = 3; i < fields.length; i++) fields[i] = BinaryString.fromString(words[i]);
    return fields;
  }

  private static GenericRow fill(GenericRow row, long id, long at, List<Object[]> events) {
    Object[] event = events.get((int) (at % events.size()));
    row.setField(0, id);
    row.setField(1, at);
    for (int i = 0; i < event.length; i++) row.setField(2 + i, event[i]);
    return row;
  }

  private static Table create(Connection connection, String name, boolean keyed) throws Exception {
    Schema.Builder schema = Schema.newBuilder();
    for (String column : List.of("id", "at", "user")) schema.column(column, DataTypes.BIGINT());
    schema.column("amount", DataTypes.DOUBLE()).column("quantity", DataTypes.INT());
    for (String column : List.of("kind", "country", "device", "path", "visit")) schema.column(column, DataTypes.STRING());
    if (keyed) schema.primaryKey("id");
    // A new name each time, since the client remembers a dropped table's buckets.
    TablePath path = TablePath.of("fluss", name + System.nanoTime());
    TableDescriptor descriptor = TableDescriptor.builder().schema(schema.build()).distributedBy(BUCKETS).build();
    connection.getAdmin().createTable(path, descriptor, false).get();
    return connection.getTable(path);
  }

  private static long scan(Table table, long rows) throws Exception {
    long sum = 0;
    try (LogScanner scanner = table.newScan().createLogScanner()) {
      for (int bucket = 0; bucket < BUCKETS; bucket++) scanner.subscribe(bucket, 0);
      while (rows > 0) {
        ScanRecords records = scanner.poll(Duration.ofSeconds(60));
        if (!records.hasProgress()) throw new IllegalStateException("rows are missing");
        rows -= records.count();
        for (ScanRecord record : records) {
          InternalRow row = record.getRow();
          sum += row.getLong(0) + row.getLong(1) + row.getLong(2) + (long) row.getDouble(3) + row.getInt(4);
          for (int i = 5; i < 10; i++) sum += row.getString(i).getSizeInBytes();
        }
      }
    }
    return sum;
  }

  private static void measure(String name, long rows, Work work) throws Exception {
    OperatingSystemMXBean system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    long start = system.getProcessCpuTime();
    work.run();
    System.out.println(name + " " + rows * 1_000_000_000 / Math.max(system.getProcessCpuTime() - start, 1));
  }

  private static void round(Connection connection, List<Object[]> events, long rows) throws Exception {
    Table log = create(connection, "log", false);
    Table keyed = create(connection, "keyed", true);
    GenericRow row = new GenericRow(10);
    measure("append", rows, () -> {
      AppendWriter writer = log.newAppend().createWriter();
      for (long i = 0; i < rows; i++) writer.append(fill(row, i, i, events));
      writer.flush();
    });
    measure("upsert", rows, () -> {
      UpsertWriter writer = keyed.newUpsert().createWriter();
      for (long i = 1; i < rows; i++) writer.upsert(fill(row, i % KEYS, i, events));
      var last = writer.upsert(fill(row, 0, 0, events));
      writer.flush();
      last.get();
    });
    measure("scan", rows, () -> System.out.println("sum " + scan(log, rows)));
    for (Table table : List.of(log, keyed)) connection.getAdmin().dropTable(table.getTableInfo().getTablePath(), false).get();
  }
}
