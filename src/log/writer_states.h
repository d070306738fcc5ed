#pragma once

#include <boost/container/static_vector.hpp>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "format/batch.h"

namespace freshet {

// The last batches of each idempotent writer of one bucket. Not thread-safe.
class WriterStates {
 public:
  // Beyond this many, the writers that have been silent longest are forgotten.
  static constexpr size_t kMaxWriters = 100'000;

  // The offsets that the batch already has, or none if it is next in its sequence.
  [[nodiscard]] Result<std::optional<OffsetRange>> Check(WriterSequence from) const;
  void Record(const BatchHeader& batch);
  // Takes back the batches from `offset` on.
  void Truncate(Offset offset);
  // Forgets the writers whose last batch is older than `time`. Returns whether there were any.
  bool ExpireBefore(Timestamp time);

  void Encode(std::string& out) const;
  void Decode(ByteReader& in);

 private:
  struct Batch {
    int32_t sequence;
    OffsetRange offsets;
  };
  struct Writer {
    Timestamp last_write;
    boost::container::static_vector<Batch, 5> batches;  // Clients keep five in flight.
  };

  void ForgetQuietest();

  std::map<int64_t, Writer> writers_;
};

}  // namespace freshet
