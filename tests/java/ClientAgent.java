import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import org.apache.fluss.client.*;
import org.apache.fluss.client.admin.*;
import org.apache.fluss.client.lookup.*;
import org.apache.fluss.client.table.Table;
import org.apache.fluss.client.table.scanner.*;
import org.apache.fluss.client.table.scanner.batch.BatchScanner;
import org.apache.fluss.client.table.scanner.log.*;
import org.apache.fluss.client.table.writer.*;
import org.apache.fluss.config.Configuration;
import org.apache.fluss.metadata.*;
import org.apache.fluss.row.InternalRow;
import org.apache.fluss.rpc.protocol.MergeMode;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.fluss.types.RowType;
import org.roaringbitmap.RoaringBitmap;
import org.roaringbitmap.longlong.Roaring64Bitmap;

/** Fluss's Java client, at a test's command. */
final class ClientAgent extends Agent {
  private Connection connection;
  private Table held;
  private final Map<String, Table> kept = new HashMap<>();

  public static void main(String[] arguments) throws Exception {
    new ClientAgent().serve();
  }

  void connect(JsonNode request) throws Exception {
    // Closing takes two seconds, which the next test need not wait for.
    Connection last = connection;
    if (last != null) new Thread(new FutureTask<Void>(() -> { last.close(); return null; })).start();
    connection = null;
    kept.clear();
    Configuration settings = new Configuration();
    request.get("settings").fields().forEachRemaining(each -> settings.setString(each.getKey(), each.getValue().asText()));
    connection = ConnectionFactory.createConnection(settings);
  }

  Object admin(JsonNode request) throws Exception {
    Object result = Calls.invoke(Admin.class, connection.getAdmin(), request.get("method").asText(), request.get("arguments"));
    if (result instanceof CreateAclsResult created) result = created.all();
    if (result instanceof DropAclsResult dropped) result = dropped.all();
    return Calls.show(result);
  }

  Object lease(JsonNode request) throws Exception {
    KvSnapshotLease lease = connection.getAdmin().createKvSnapshotLease(request.get("name").asText(), request.get("millis").asLong());
    return Calls.show(Calls.invoke(KvSnapshotLease.class, lease, request.get("method").asText(), request.get("arguments")));
  }

  /** Later calls can name the table "held", to use it with the schema that it has now. */
  void hold(JsonNode request) {
    held = table(request);
  }

  /** Later calls use the table as it is opened now, as an application would, and do not ask for it again. */
  void keep(JsonNode request) {
    kept.put(request.get("table").asText(), table(request));
  }

  void write(JsonNode request) throws Exception {
    Table table = table(request);
    List<CompletableFuture<?>> results = new ArrayList<>();
    if (table.getTableInfo().hasPrimaryKey()) {
      Upsert upsert = table.newUpsert();
      if (request.has("columns")) upsert = upsert.partialUpdate(names(request, "columns").toArray(String[]::new));
      if (request.has("overwrite")) upsert = upsert.mergeMode(MergeMode.OVERWRITE);
      UpsertWriter writer = upsert.createWriter();
      for (InternalRow row : rows(type(table), request)) results.add(request.has("delete") ? writer.delete(row) : writer.upsert(row));
      writer.flush();
    } else {
      AppendWriter writer = table.newAppend().createWriter();
      for (InternalRow row : rows(type(table), request)) results.add(writer.append(row));
      writer.flush();
    }
    for (CompletableFuture<?> result : results) result.get();
  }

  /** The rows that each key has. A key holds the primary key's columns, or those in "by". */
  Object lookup(JsonNode request) throws Exception {
    Table table = table(request);
    Lookup lookup = table.newLookup();
    if (request.has("by")) lookup = lookup.lookupBy(names(request, "by"));
    if (request.has("insert")) lookup = lookup.enableInsertIfNotExists();
    Lookuper lookuper = lookup.createLookuper();
    List<String> key = request.has("by") ? names(request, "by") : table.getTableInfo().getPrimaryKeys();
    List<Object> found = new ArrayList<>();
    for (InternalRow row : rows(type(table).project(key), request)) {
      found.add(lookuper.lookup(row).get().getRowList().stream().map(each -> Values.show(type(table), each)).toList());
    }
    return found;
  }

  Object scan(JsonNode request) throws Exception {
    Table table = table(request);
    TableInfo info = table.getTableInfo();
    Scan scan = table.newScan();
    RowType type = type(table);
    if (request.has("columns")) {
      scan = scan.project(names(request, "columns"));
      type = type.project(names(request, "columns"));
    }
    List<Object> records = new ArrayList<>();
    Map<Long, String> partitions = new HashMap<>();
    try (LogScanner scanner = scan.createLogScanner()) {
      if (info.isPartitioned()) {
        for (PartitionInfo partition : connection.getAdmin().listPartitionInfos(info.getTablePath()).get()) {
          partitions.put(partition.getPartitionId(), partition.getPartitionName());
        }
      }
      for (int bucket = 0; bucket < info.getNumBuckets(); bucket++) {
        if (!info.isPartitioned()) scanner.subscribeFromBeginning(bucket);
        for (long partition : partitions.keySet()) scanner.subscribeFromBeginning(partition, bucket);
      }
      for (long end = System.currentTimeMillis() + 30_000; records.size() < request.get("count").asInt() && System.currentTimeMillis() < end;) {
        ScanRecords polled = scanner.poll(Duration.ofMillis(200));
        for (TableBucket bucket : polled.buckets()) {
          for (ScanRecord record : polled.records(bucket)) {
            records.add(Arrays.asList(partitions.get(bucket.getPartitionId()), bucket.getBucket(), record.logOffset(),
                record.getChangeType().shortString(), Values.show(type, record.getRow())));
          }
        }
      }
    }
    return records;
  }

  /** Reads bucket 0 from the files of a snapshot, up to a limit, or else by a scan at the server. */
  Object batch(JsonNode request) throws Exception {
    Table table = table(request);
    TableBucket bucket = new TableBucket(table.getTableInfo().getTableId(), 0);
    Scan scan = request.has("limit") ? table.newScan().limit(request.get("limit").asInt()) : table.newScan();
    List<Object> rows = new ArrayList<>();
    try (BatchScanner scanner = request.has("snapshot") ? scan.createBatchScanner(bucket, request.get("snapshot").asLong()) : scan.createBatchScanner(bucket)) {
      for (Iterator<InternalRow> page; (page = scanner.pollBatch(Duration.ofSeconds(1))) != null;) {
        page.forEachRemaining(row -> rows.add(Values.show(type(table), row)));
      }
    }
    return rows;
  }

  Object bitmap(JsonNode request) throws Exception {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    long[] numbers = JSON.treeToValue(request.get("numbers"), long[].class);
    if (request.get("bits").asInt() == 32) {
      RoaringBitmap.bitmapOf(Arrays.stream(numbers).mapToInt(number -> (int) number).toArray()).serialize(new DataOutputStream(bytes));
    } else {
      Roaring64Bitmap bitmap = Roaring64Bitmap.bitmapOf(numbers);
      bitmap.runOptimize();
      bitmap.serialize(new DataOutputStream(bytes));
    }
    return HexFormat.of().formatHex(bytes.toByteArray());
  }

  /** Those of a bitmap's numbers that a search finds too. */
  Object members(JsonNode request) throws Exception {
    ByteBuffer bytes = ByteBuffer.wrap(HexFormat.of().parseHex(request.get("hex").asText()));
    if (request.get("bits").asInt() == 32) {
      RoaringBitmap bitmap = new RoaringBitmap();
      bitmap.deserialize(bytes);
      return bitmap.toArray();
    }
    Roaring64Bitmap bitmap = new Roaring64Bitmap();
    bitmap.deserialize(bytes);
    return Arrays.stream(bitmap.toArray()).filter(bitmap::contains).toArray();
  }

  private Table table(JsonNode request) {
    String name = request.get("table").asText();
    if (kept.containsKey(name)) return kept.get(name);
    return name.equals("held") ? held : connection.getTable(Calls.path(request.get("table")));
  }

  private static RowType type(Table table) {
    return table.getTableInfo().getRowType();
  }

  private static List<String> names(JsonNode request, String member) throws Exception {
    return List.of(JSON.treeToValue(request.get(member), String[].class));
  }

  private static List<InternalRow> rows(RowType type, JsonNode request) {
    List<InternalRow> rows = new ArrayList<>();
    for (JsonNode row : request.get("rows")) rows.add((InternalRow) Values.parse(type, row));
    return rows;
  }
}
