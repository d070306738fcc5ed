#include "log/writer_states.h"

#include <algorithm>
#include <vector>

namespace freshet {

Result<std::optional<OffsetRange>> WriterStates::Check(WriterSequence from) const {
  if (from.writer == WriterSequence::kNoWriter) return std::nullopt;
  int32_t expected = 0;
  if (const auto found = writers_.find(from.writer); found != writers_.end()) {
    for (const Batch& batch : found->second.batches) {
      if (batch.sequence == from.sequence) return batch.offsets;
    }
    expected = NextSequence(found->second.batches.back().sequence);
  }
  if (from.sequence == expected) return std::nullopt;
  return Fail(Errc::kOutOfOrderSequence, "writer {} sent batch {}, but its next one is {}",
              from.writer, from.sequence, expected);
}

void WriterStates::Record(const BatchHeader& batch) {
  if (batch.from.writer == WriterSequence::kNoWriter) return;
  Writer& writer = writers_[batch.from.writer];
  writer.last_write = batch.timestamp;
  // Recovery can meet a writer that had expired and began again.
  if (!writer.batches.empty() &&
      batch.from.sequence != NextSequence(writer.batches.back().sequence)) {
    writer.batches.clear();
  }
  if (writer.batches.size() == decltype(writer.batches)::static_capacity) {
    writer.batches.erase(writer.batches.begin());
  }
  writer.batches.push_back({batch.from.sequence, {batch.base, batch.end()}});
  if (writers_.size() > kMaxWriters) ForgetQuietest();
}

void WriterStates::Truncate(Offset offset) {
  for (auto next = writers_.begin(); next != writers_.end();) {
    auto& batches = next->second.batches;
    const int32_t oldest = batches.front().sequence;
    while (!batches.empty() && batches.back().offsets.begin >= offset) batches.pop_back();
    // The batch before those was acknowledged, or the last of them would not have been sent.
    if (batches.empty() && oldest > 0) batches.push_back({oldest - 1, {offset + -1, offset}});
    next = batches.empty() ? writers_.erase(next) : std::next(next);
  }
}

void WriterStates::ForgetQuietest() {
  std::vector<Offset> ends;
  ends.reserve(writers_.size());
  for (const auto& [id, writer] : writers_) ends.push_back(writer.batches.back().offsets.end);
  const auto cut = ends.begin() + kMaxWriters / 10;
  std::ranges::nth_element(ends, cut);
  std::erase_if(writers_,
                [&](const auto& entry) { return entry.second.batches.back().offsets.end < *cut; });
}

bool WriterStates::ExpireBefore(Timestamp time) {
  return std::erase_if(writers_,
                       [&](const auto& entry) { return entry.second.last_write < time; }) > 0;
}

void WriterStates::Encode(std::string& out) const {
  PutVarint(out, writers_.size());
  for (const auto& [id, writer] : writers_) {
    Put<int64_t>(out, id);
    Put<Timestamp>(out, writer.last_write);
    Put<uint8_t>(out, writer.batches.size());
    for (const Batch& batch : writer.batches) {
      Put<int32_t>(out, batch.sequence);
      Put<OffsetRange>(out, batch.offsets);
    }
  }
}

void WriterStates::Decode(ByteReader& in) {
  for (uint64_t count = in.Varint(); count > 0 && in.ok(); --count) {
    Writer& writer = writers_[in.Get<int64_t>()];
    writer.last_write = in.Get<Timestamp>();
    writer.batches.resize(
        std::clamp<size_t>(in.Get<uint8_t>(), 1, decltype(writer.batches)::static_capacity));
    for (Batch& batch : writer.batches) batch = {in.Get<int32_t>(), in.Get<OffsetRange>()};
  }
}

}  // namespace freshet
