#include "rowset/merge.h"

#include <algorithm>
#include <list>

#include "rowset/sort_key.h"

namespace freshet {
namespace {

// One rowset's rows, with the place that the merge has reached.
struct Input {
  Input(const Rowset& rowset, const MergeOptions& options, const OffsetSet& all_dropped)
      : rowset(rowset),
        options(options),
        shape(options.columns),
        dropped(all_dropped, rowset.meta.version, all_dropped.empty() ? 0 : rowset.meta.rows) {}

  // Returns false at the end.
  Result<bool> Refill() {
    if (options.stop.stop_requested()) return Fail(Errc::kCancelled, "the server is stopping");
    if (!reader) reader = TRY(rowset.Read(shape));
    rows = TRY(reader->Next());
    row = 0;
    count = rows ? rows->nodes.front().length : 0;
    seen += static_cast<int64_t>(count);
    if (rows) NoteKey();
    if (rows || seen == rowset.meta.rows) return rows != nullptr;
    return Fail(Errc::kDamaged, "{} has {} rows, not {}", rowset.files->rows_path(), seen,
                rowset.meta.rows);
  }

  void NoteKey() {
    key.clear();
    AppendSortKey(*rows, options.key, row, key);
  }

  const Rowset& rowset;
  const MergeOptions& options;
  const RowShape shape;
  const OffsetFilter dropped;
  std::unique_ptr<RowsetFormat::Reader> reader;
  const ArrowView* rows = nullptr;
  size_t row = 0;
  size_t count = 0;
  int64_t seen = 0;
  std::string key;
};

// Moves the input's rows up to the key `limit`, or all that it has at hand if there is none.
Status Take(Input& input, const std::string* limit, bool filter, RowsetWriter& output) {
  size_t begin = input.row;
  if (!limit && !filter) input.row = input.count;
  while (input.row < input.count) {
    if (filter && input.dropped.Has(OffsetAt(*input.rows, input.row))) {
      TRY(output.Add(*input.rows, begin, input.row));
      begin = input.row + 1;
    }
    if (++input.row == input.count || !limit) continue;
    input.NoteKey();
    if (input.key >= *limit) break;
  }
  return output.Add(*input.rows, begin, input.row);
}

}  // namespace

Status MergeRowsets(std::span<const Rowset> inputs, const MergeOptions& options,
                    RowsetWriter& output) {
  const OffsetRange version{inputs.front().meta.version.begin, inputs.back().meta.version.end};
  OffsetSet superseded;
  OffsetSet dropped;
  for (const Rowset& input : inputs) {
    const auto marks = TRY(input.Marks());
    superseded.Add(marks->superseded);
    if (options.drop_deletes) dropped.Add(marks->deletes);
  }
  dropped.Add(superseded.Within(version));
  superseded.Remove(dropped);
  if (options.first_kept > version.begin) dropped.Add({version.begin, options.first_kept});
  const bool filter = !dropped.empty();

  // A log's rowsets follow each other, so only one need be open at a time.
  const size_t together = options.key.empty() ? 1 : inputs.size();
  for (; !inputs.empty(); inputs = inputs.subspan(together)) {
    std::list<Input> open;
    for (const Rowset& rowset : inputs.first(together)) {
      if (!TRY(open.emplace_back(rowset, options, dropped).Refill())) open.pop_back();
    }
    while (!open.empty()) {
      const auto least = std::ranges::min_element(open, {}, &Input::key);
      const std::string* limit = nullptr;
      for (const Input& other : open) {
        if (&other != &*least && (!limit || other.key < *limit)) limit = &other.key;
      }
      TRY(Take(*least, limit, filter, output));
      if (least->row == least->count && !TRY(least->Refill())) open.erase(least);
    }
  }
  return output.Finish(std::move(superseded));
}

}  // namespace freshet
