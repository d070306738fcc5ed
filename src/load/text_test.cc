#include <boost/algorithm/string/replace.hpp>
#include <random>

#include "load/csv.h"
#include "load/json.h"
#include "sql/text/text_values.h"
#include "testing/matchers.h"
#include "testing/seeds.h"

namespace freshet {
namespace {

using enum TypeKind;
using Fields = std::vector<std::string>;

Result<int64_t> NumberOf(const DataType& type, std::string_view text, const TextRules& rules = {}) {
  std::string space;
  return TRY(ConvertText(type, text, rules, space)).number;
}

TEST(Text, NumbersAreReadAsPeopleWriteThem) {
  const DataType money{.kind = kDecimal, .precision = 10, .scale = 2};
  for (const char* text : {"-1234.5", " -1,234.50 ", "\u22121 234.5", "-1'234.5", "-1.2345e3"}) {
    EXPECT_EQ(Must(NumberOf(money, text)), -123450) << text;
  }
  EXPECT_EQ(Must(NumberOf(money, "1.234,5", {.decimal_separator = ','})), 123450);
  EXPECT_EQ(Must(NumberOf({kInt}, "+12.0")), 12);
  EXPECT_EQ(Must(NumberOf({kTinyInt}, "-128")), -128);
}

TEST(Text, ANumberThatIsAmbiguousOrDoesNotFitIsRefused) {
  EXPECT_TRUE(Failed(NumberOf({kDouble}, "1,234"), Errc::kMalformed, "decimal_separator"));
  EXPECT_TRUE(Failed(NumberOf({kDouble}, "1.5", {.decimal_separator = ','}), Errc::kMalformed,
                     "has a point"));
  EXPECT_TRUE(Failed(NumberOf({kTinyInt}, "128"), Errc::kMalformed, "does not fit"));
  EXPECT_TRUE(Failed(NumberOf({kFloat}, "1e39"), Errc::kMalformed, "does not fit"));
  for (const char* text : {"1 2", "12abc", "--1", "0x10", "1,2,3", "."})
    EXPECT_FALSE(NumberOf({kInt}, text)) << text;
  EXPECT_FALSE(NumberOf({.kind = kDecimal, .precision = 4, .scale = 2}, "100"));
}

TEST(Text, DatesAreReadInTheirUsualSpellings) {
  for (const char* text : {"2024-01-31", "2024/1/31", "20240131", "31.01.2024", "1/31/2024",
                           "31-Jan-2024", "January 31, 2024"}) {
    EXPECT_EQ(Must(NumberOf({kDate}, text)), 19753) << text;
  }
  EXPECT_EQ(Must(NumberOf({kDate}, "01/02/2024", {.date_order = DateOrder::kDayFirst})), 19754);
  EXPECT_TRUE(Failed(NumberOf({kDate}, "01/02/2024"), Errc::kMalformed, "date_order"));
  EXPECT_TRUE(Failed(NumberOf({kDate}, "31/01/24"), Errc::kMalformed, "four digits"));
  EXPECT_FALSE(NumberOf({kDate}, "2023-02-29"));
}

TEST(Text, YearsBeyondFourDigitsAreReadAsAResultSpellsThem) {
  EXPECT_EQ(Must(NumberOf({kDate}, "10000-01-01")), 2'932'897);
  EXPECT_EQ(Must(NumberOf({kDate}, "0001-12-31 (BC)")), -719'163);
  EXPECT_FALSE(NumberOf({kDate}, "67560-01-01"));
}

TEST(Text, AnInstantTakesItsOwnZoneOrElseTheLoads) {
  const DataType instant{.kind = kTimestampLtz, .precision = 3};
  TextRules rules;
  Must(rules.SetZone("+01:00"));
  EXPECT_EQ(Must(NumberOf(instant, "1970-01-01 01:00:00.25", rules)), 250);
  EXPECT_EQ(Must(NumberOf(instant, "1969-12-31T19:00:00-05:00", rules)), 0);
  EXPECT_TRUE(Failed(rules.SetZone("Mars/Olympus"), Errc::kInvalidConfig, "time zone"));
}

// Only the spelling with hyphens has a quick way.
TEST(Text, ATimestampIsTheSameWithHyphensAsWithSlashes) {
  for (const uint64_t seed : Seeds(1000)) {
    std::mt19937_64 random(seed);
    const DataType type{.kind = kTimestamp, .precision = static_cast<int32_t>(seed % 4 * 3)};
    std::string text = std::string("1968-02-29 23:50:50.1234567891").substr(0, 18 + random() % 13);
    for (int i = 0; i < 2; ++i) {
      if (const size_t at = random() % text.size(); at != 4 && at != 7)
        text[at] = "01234569 T:"[random() % 11];
    }
    std::string space;
    const Result<Value> quick = ConvertText(type, text, {}, space);
    text[4] = text[7] = '/';
    ASSERT_EQ(quick.value_or(Value()), ConvertText(type, text, {}, space).value_or(Value()))
        << text << ", FRESHET_TEST_SEED=" << seed;
  }
}

TextBlocks BlocksOf(std::string_view text) {
  const auto source = [text](std::span<char> into) mutable {
    const size_t count = text.copy(into.data(), into.size());
    text.remove_prefix(count);
    return count;
  };
  return {source, 1 << 20};
}

std::vector<Fields> Split(const CsvDialect& dialect, std::string_view text, size_t block_bytes) {
  std::vector<Fields> records;
  for (TextBlocks blocks = BlocksOf(text); !blocks.done();) {
    const std::string block = Must(blocks.Next(
        block_bytes, [&](std::string_view some) { return dialect.WholeRecords(some); }));
    for (CsvSplitter splitter(dialect, block); splitter.Next();) {
      records.emplace_back(std::from_range,
                           splitter.fields() | std::views::transform([](const auto& field) {
                             return std::string(field.text);
                           }));
    }
  }
  return records;
}

TEST(Csv, QuotesHoldSeparatorsLinesAndDoubledQuotes) {
  EXPECT_THAT(Split({.separator = ",", .enclose = '"'},
                    "\"a,\r\n\"\"b\"\"\", \"c\",5\" nail\r\n\r\nd,,\n", 100),
              testing::ElementsAre(Fields{"a,\r\n\"b\"", "c", "5\" nail"}, Fields{"d", "", ""}));
}

TEST(Csv, SpacesAfterSeparatorsMayComeAndGo) {
  EXPECT_THAT(
      Split({.separator = ",", .enclose = '"', .trim_leading_spaces = true},
            "a, b,c\nd,\"e, f\",  \" g\"\nh, , \n", 100),
      testing::ElementsAre(Fields{"a", "b", "c"}, Fields{"d", "e, f", " g"}, Fields{"h", "", ""}));
}

TEST(Csv, RecordsDoNotDependOnWhereBlocksEnd) {
  for (const uint64_t seed : Seeds(1000)) {
    std::mt19937_64 random(seed);
    const CsvDialect dialect{.separator = seed % 2 == 0 ? "," : ",;",
                             .line_delimiter = seed % 5 == 0 ? "|\n" : "",
                             .enclose = '"',
                             .escape = seed % 3 == 0 ? std::optional('\\') : std::nullopt};
    std::string text(60, '\0');
    for (char& c : text) c = "aa ,,;\"\"\\|\r\n\n"[random() % 13];
    ASSERT_EQ(Split(dialect, text, 4 + random() % 9), Split(dialect, text, 100))
        << "FRESHET_TEST_SEED=" << seed;
  }
}

// Only a separator of one byte has a quick way.
TEST(Csv, RecordsDoNotDependOnTheSeparatorsLength) {
  for (const uint64_t seed : Seeds(1000)) {
    std::mt19937_64 random(seed);
    std::string text(200, '\0');
    for (char& c : text)
      c = random() % 12 == 0 ? "\"\"\r\n\n"[random() % 5] : "aab ,"[random() % 5];
    std::vector<Fields> expected = Split({.separator = ",", .enclose = '"'}, text, 1000);
    for (std::string& field : expected | std::views::join) boost::replace_all(field, ",", "<>");
    ASSERT_EQ(
        Split({.separator = "<>", .enclose = '"'}, boost::replace_all_copy(text, ",", "<>"), 1000),
        expected)
        << "FRESHET_TEST_SEED=" << seed;
  }
}

// Each row as its line and its members.
struct Transcript final : JsonVisitor {
  Transcript(std::string_view text, size_t block_bytes) {
    for (JsonDocuments documents(BlocksOf(text), false); !documents.done();) {
      lines += Must(Must(documents.Next(block_bytes)).Visit("", {}, *this));
    }
  }
  void BeginRow(int64_t line, std::string_view) override {
    rows.push_back(std::to_string(lines + line));
  }
  void Member(size_t, std::string_view key, Kind, std::string_view text) override {
    rows.back() += fmt::format(" {}={}", key, text);
  }
  void EndRow(std::optional<std::string> fault) override { rows.back() += fault ? " fault" : ""; }

  int64_t lines = 0;
  Fields rows;
};

TEST(Json, RowsAndLinesDoNotDependOnWhereBlocksEnd) {
  for (size_t bytes = 4; bytes < 70; ++bytes) {
    EXPECT_THAT(
        Transcript("[\n{\"a\": \"}\\\"\"},\n {\"a\":\n[1, {}]}, 7]\n{\"b\": 2}", bytes).rows,
        testing::ElementsAre("1 a=}\"", "2 a=[1, {}]", "3 fault", "4 b=2"));
    EXPECT_THAT(Transcript("{\"a\": 1}\n{\"a\": \n\n{\"a\": 3}", 16 + bytes).rows,
                testing::ElementsAre("0 a=1", testing::EndsWith("fault"), "3 a=3"));
  }
}

}  // namespace
}  // namespace freshet
