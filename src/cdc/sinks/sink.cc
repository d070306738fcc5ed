#include "cdc/sinks/sink.h"

namespace freshet::cdc {

Destination::Destination(TableName name, const Layout& layout)
    : name(std::move(name)), columns(layout.columns), hash(HashOf(this->name)) {
  const auto place = [&](const std::string& column) {
    return static_cast<size_t>(layout.Find(column) - layout.columns.data());
  };
  for (const std::string& column : layout.partition) partition.push_back(place(column));
  for (const std::string& column : layout.key) {
    key.push_back(place(column));
    if (!std::ranges::contains(partition, key.back())) identity.push_back(key.back());
  }
}

Result<std::unique_ptr<Sink>> OpenSink(const SinkContext& context) {
  const std::string type = context.spec.sink.Text("type");
  if (type == "kafka") return OpenKafkaSink(context);
  return type == "fluss" ? NewTableSink(context) : NewValuesSink(context);
}

Status CommitMarkers(const SinkContext& context, std::vector<Marker> markers) {
  return context.transactions.CommitMarkers(std::move(markers), context.claim);
}

}  // namespace freshet::cdc
