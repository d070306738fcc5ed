#pragma once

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

// That refusal.
std::unexpected<Error> AmbiguousName(const Field& field);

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

}  // namespace freshet
