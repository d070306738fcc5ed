#include "stream/kafka/topic_writer.h"

#include "stream/options.h"

namespace freshet::stream {

Result<std::unique_ptr<TopicWriter>> TopicWriter::Open(const Context& context, Producer& producer,
                                                       const Relation& relation,
                                                       std::vector<Field> key) {
  std::unique_ptr<TopicWriter> writer(
      new TopicWriter(producer, TRY(producer.To(relation.topic)), relation.schema.columns));
  writer->time_column_ = relation.schema.Find(TextOf(relation.options, "timestamp"));
  writer->value_encoder_ =
      TRY(OpenEncoder(context, {relation, Side::kValue, relation.schema.columns}));
  if (!key.empty())
    writer->key_encoder_ = TRY(OpenEncoder(context, {relation, Side::kKey, std::move(key)}));
  return writer;
}

Status TopicWriter::Add(const Outgoing& record) {
  Producer::Message message{.time = record.origin.time, .headers_of = record.origin.message};
  if (record.keep_key && record.origin.key) {
    message.key = record.origin.key;
  } else if (!std::ranges::all_of(record.key, &Value::null)) {
    key_.clear();
    TRY(key_encoder_->Encode(record.key, key_));
    message.key = key_;
  }
  // Compaction would keep only one of all the records that were given the same empty key.
  if (!message.key && to_.needs_keys)
    return Fail(Errc::kMalformed, "it has no key, which a compacted topic needs");
  if (record.remove) return producer_.Send(to_, message);

  for (size_t i = 0; i < columns_.size(); ++i) {
    if (record.row[i].null && !columns_[i].type.nullable)
      return Fail(Errc::kMalformed, "column '{}' cannot be null", columns_[i].name);
  }
  if (time_column_ && !record.row[*time_column_].null)
    message.time = Timestamp(Millis(record.row[*time_column_].number));
  if (!value_encoder_->IsNothing(record.row)) {
    value_.clear();
    TRY(value_encoder_->Encode(record.row, value_));
    message.value = value_;
  }
  return producer_.Send(to_, message);
}

}  // namespace freshet::stream
