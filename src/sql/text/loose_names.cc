#include "sql/text/loose_names.h"

#include <boost/algorithm/string/predicate.hpp>

#include "sql/text/text_values.h"

namespace freshet {
namespace {

// A query's result numbers the fields that differ from an earlier one only in letter case: e, E_1.
std::optional<size_t> FindNumbered(std::span<const Field> fields, std::string_view name) {
  const std::string_view stem = name.substr(0, name.rfind('_'));
  const size_t place = std::ranges::find(fields, stem, &Field::name) - fields.begin();
  if (place == fields.size()) return std::nullopt;
  const auto earlier = std::ranges::count_if(
      fields.first(place), [&](const Field& field) { return boost::iequals(field.name, stem); });
  if (earlier == 0 || name != fmt::format("{}_{}", stem, earlier)) return std::nullopt;
  return place;
}

std::unexpected<Error> AmbiguousName(const Field& field) {
  return Fail(Errc::kMalformed,
              "two names differ from {:.80?} only in letter case or punctuation, and none is exact",
              field.name);
}

}  // namespace

std::optional<size_t> FindLoosely(std::span<const Field> fields, std::string_view name) {
  if (const auto exact = std::ranges::find(fields, name, &Field::name); exact != fields.end())
    return exact - fields.begin();
  const auto alike = [loose = LooseName(name)](const Field& field) {
    return LooseName(field.name) == loose;
  };
  if (std::ranges::count_if(fields, alike) != 1) return FindNumbered(fields, name);
  return std::ranges::find_if(fields, alike) - fields.begin();
}

Result<std::vector<std::optional<size_t>>> MatchNames(std::span<const Field> fields,
                                                      std::span<const Field> given) {
  std::vector<std::optional<size_t>> places;
  for (const Field& one : given) {
    std::optional<size_t> place = one.name.empty() ? std::nullopt : FindLoosely(fields, one.name);
    if (place && fields[*place].name != one.name) {
      if (std::ranges::contains(given, fields[*place].name, &Field::name)) {
        place.reset();
      } else if (std::ranges::contains(places, place)) {
        return AmbiguousName(fields[*place]);
      }
    }
    places.push_back(place);
  }
  return places;
}

MemberIndex::Match MemberIndex::Search(size_t index, std::string_view key) {
  constexpr size_t kMaxKeys = 20'000;
  auto known = matches_.find(key);
  if (known == matches_.end()) {
    const std::optional<size_t> field = find_(fields_, key);
    const Match match{field, field && fields_[*field].name == key};
    if (matches_.size() == kMaxKeys) return match;
    known = matches_.emplace(key, match).first;
  }
  if (index == last_.size() && index < kMaxKeys) last_.emplace_back();
  if (index < last_.size()) last_[index] = &*known;
  return known->second;
}

void MemberChoice::NoteAmbiguous(size_t field) {
  faults_.insert_or_assign(field, AmbiguousName(fields_[field]).error());
}

}  // namespace freshet
