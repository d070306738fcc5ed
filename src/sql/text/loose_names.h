#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "format/types.h"

// Matches the names in a file to fields. The exact name wins over one that is loosely the same.
namespace freshet {

// The field with that name, or else the only one whose name is loosely the same.
std::optional<size_t> FindLoosely(std::span<const Field> fields, std::string_view name);

// For each of `given`, its place among `fields`. A name that is loosely a field's has none if
// another has that field's exact name. Two names that are both only loosely a field's are refused.
Result<std::vector<std::optional<size_t>>> MatchNames(std::span<const Field> fields,
                                                      std::span<const Field> given);

// Finds the fields for the members of one JSON object after another. Most objects have their keys
// in the order of the one before, which spares the search. Not thread-safe.
class MemberIndex {
 public:
  using Finder = std::optional<size_t> (*)(std::span<const Field>, std::string_view name);
  struct Match {
    std::optional<size_t> field;
    bool exact = true;  // Whether the key is spelled as the field's name.
  };

  // The fields outlive it.
  MemberIndex(std::span<const Field> fields, Finder find) : fields_(fields), find_(find) {}

  // `index` counts the object's members.
  Match Find(size_t index, std::string_view key) {
    if (index < last_.size() && last_[index]->first == key) [[likely]]
      return last_[index]->second;
    return Search(index, key);
  }

 private:
  Match Search(size_t index, std::string_view key);

  std::span<const Field> fields_;
  Finder find_;
  std::map<std::string, Match, std::less<>> matches_;
  std::vector<const std::pair<const std::string, Match>*> last_;
};

// Decides which of a JSON object's members gives each field its value. Not thread-safe.
class MemberChoice {
 public:
  // The fields outlive it.
  explicit MemberChoice(std::span<const Field> fields) : fields_(fields), given_(fields.size()) {}

  // Forgets the object before.
  void Clear() {
    std::ranges::fill(given_, Given::kNot);
    if (!faults_.empty()) faults_.clear();
  }
  // `read` sets the field to the member's value, and returns a Status. The failure of a member
  // whose key is not exact is kept for Finish(), as the exact one may yet come.
  Status Offer(size_t field, bool exact, const auto& read) {
    if (exact) [[likely]] {
      if (std::exchange(given_[field], Given::kExactly) == Given::kLoosely) faults_.erase(field);
      return read();
    }
    if (given_[field] == Given::kLoosely) NoteAmbiguous(field);
    if (given_[field] != Given::kNot) return {};
    given_[field] = Given::kLoosely;
    if (Status status = read(); !status) faults_.emplace(field, std::move(status).error());
    return {};
  }
  [[nodiscard]] bool HasExact(size_t field) const { return given_[field] == Given::kExactly; }
  [[nodiscard]] Status Finish() const {
    return faults_.empty() ? Status() : std::unexpected(faults_.begin()->second);
  }

 private:
  enum class Given : uint8_t { kNot, kLoosely, kExactly };

  void NoteAmbiguous(size_t field);

  std::span<const Field> fields_;
  std::vector<Given> given_;
  std::map<size_t, Error> faults_;
};

}  // namespace freshet
