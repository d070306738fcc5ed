#include "keys/row_cursor.h"

#include <algorithm>

namespace freshet {

RowCursor::RowCursor(std::unique_ptr<KeyStore::Reader> stored, std::vector<KeyEntry::Ptr> unstored,
                     Offset end, MemoryPool& memory)
    : stored_(std::move(stored)), unstored_(std::move(unstored)), end_(end), charge_(memory) {
  int64_t bytes = 0;
  for (const KeyEntry::Ptr& entry : unstored_) bytes += entry->footprint();
  charge_.Set(bytes);
}

Result<bool> RowCursor::Visit(const std::function<bool(const KeyStore::Row&)>& visit) {
  // Not in the constructor, which runs under the bucket's lock.
  if (!std::exchange(sorted_, true)) std::ranges::sort(unstored_, std::greater(), &KeyEntry::key);
  while (true) {
    const std::optional<KeyStore::Row> row = TRY(stored_->Peek());
    const KeyEntry* newer = unstored_.empty() ? nullptr : unstored_.back().get();
    if (newer && (!row || newer->key() <= row->key)) {
      if (!newer->deleted() && !visit({newer->key(), newer->value(), newer->offset()})) return true;
      if (row && row->key == newer->key()) stored_->Next();
      unstored_.pop_back();
    } else if (row && visit(*row)) {
      stored_->Next();
    } else {
      return row.has_value();
    }
  }
}

}  // namespace freshet
