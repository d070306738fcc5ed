// Agreement with Fluss's own encoders is shown in tests/. These cover every pairing of formats.

#include <ranges>

#include "format/batch_records.h"
#include "format/row.h"
#include "testing/batches.h"
#include "testing/matchers.h"
#include "testing/random_rows.h"
#include "testing/seeds.h"

namespace freshet {
namespace {

std::vector<std::string> RandomRows(const TableFormat& format, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::string> rows(1 + random() % 20);
  for (std::string& row : rows) row = RandomRow(format.kv_format, format.columns(), random);
  return rows;
}

std::vector<std::string> RowsIn(const TableFormat& format, std::string_view batch) {
  return RecordsOf(format, batch) | std::views::transform(&Record::row) |
         std::ranges::to<std::vector>();
}

TEST(Batch, GivesBackRowsOfEveryTypeInEveryFormat) {
  const std::vector<Field> columns = ColumnsOfEveryType();
  for (const TableFormat& format : EveryFormat(columns)) {
    for (const uint64_t seed : Seeds(20)) {
      const std::vector<std::string> rows = RandomRows(format, seed);
      const std::string batch = MakeLogBatch(format, rows);
      EXPECT_EQ(Must(CheckBatch(format, batch)).record_count, rows.size());
      ASSERT_EQ(RowsIn(format, batch), rows) << "seed " << seed;
    }
  }
}

std::string MessageOf(const ArrowWriter& writer) {
  std::string message;
  writer.Finish({Codec::kNone}, message);
  return message;
}

TEST(ArrowWriter, TakesEncodedRowsAsItDoesTheirValuesEvenWhenDamaged) {
  const std::vector<Field> columns = ColumnsOfEveryType();
  const TableFormat format = EveryFormat(columns).front();
  std::vector<Value> values(columns.size());
  int refusals = 0;
  for (const uint64_t seed : Seeds(2000)) {
    std::vector<std::string> rows = RandomRows(format, seed);
    std::mt19937_64 random(seed);
    rows.back()[random() % rows.back().size()] = static_cast<char>(random());
    ArrowWriter by_values(format.layout, format.kv_format, SIZE_MAX);
    std::vector<uint32_t> expected;
    const auto add_each = [&]() -> Status {
      for (const auto& [i, row] : std::views::enumerate(rows)) {
        TRY(DecodeRow(format.kv_format, columns, row, values));
        TRY(CheckValues(format.kv_format, columns, values));
        if (TRY(by_values.Add(values)) == Fidelity::kRounded) expected.push_back(i);
      }
      return {};
    };
    const Status added = add_each();
    refusals += added ? 0 : 1;

    ArrowWriter by_columns(format.layout, format.kv_format, SIZE_MAX);
    std::vector<uint32_t> rounded;
    const Status encoded =
        by_columns.AddEncoded(std::vector<std::string_view>(std::from_range, rows), rounded);
    ASSERT_EQ(encoded.error_or(Error()).message, added.error_or(Error()).message) << seed;
    ASSERT_EQ(rounded, expected) << seed;
    ASSERT_EQ(MessageOf(by_columns), MessageOf(by_values)) << seed;
  }
  EXPECT_GT(refusals, 0);
}

TEST(Batch, ThatIsCutShortAnywhereIsRefused) {
  const std::vector<Field> columns = PlainTable().schema.columns;
  for (const TableFormat& format : EveryFormat(columns)) {
    const std::string whole = MakeLogBatch(format, std::array{MakeRow(format, 1, "12345678")});
    for (size_t size = 0; size < whole.size(); ++size) {
      std::string batch = whole.substr(0, size);
      ResealLogBatch(batch);
      EXPECT_TRUE(Failed(CheckBatch(format, batch), Errc::kMalformed)) << size;
    }
  }
}

TEST(Batch, OfAnotherSchemaOrRowCountIsRefused) {
  const std::vector<Field> narrow = PlainTable().schema.columns;
  const std::vector<Field> wide = Partitioned(PlainTable()).schema.columns;
  for (const auto [format, other] : std::views::zip(EveryFormat(narrow), EveryFormat(wide))) {
    std::string batch = MakeLogBatch(format, std::array{MakeRow(format, 1, "a")});
    EXPECT_TRUE(Failed(CheckBatch(other, batch), Errc::kMalformed));

    BatchHeader header = Must(BatchHeader::Parse(batch));
    header.record_count = 2;
    header.last_offset_delta = 1;
    header.Seal(batch);
    EXPECT_TRUE(Failed(CheckBatch(format, batch), Errc::kMalformed));
  }
}

TEST(Projection, KeepsExactlyTheChosenColumns) {
  const std::vector<Field> columns = ColumnsOfEveryType();
  for (const TableFormat& format : EveryFormat(columns)) {
    if (format.log_format != LogFormat::kArrow) continue;
    for (const uint64_t seed : Seeds(20)) {
      std::mt19937_64 random(seed);
      std::vector<int32_t> chosen;
      std::ranges::sample(std::views::iota(0, static_cast<int32_t>(columns.size())),
                          std::back_inserter(chosen), static_cast<int>(1 + seed % 8), random);
      const auto pick = [&](const auto& all) {
        return chosen | std::views::transform([&](int32_t i) { return all[i]; }) |
               std::ranges::to<std::vector>();
      };
      const std::vector<Field> fewer = pick(columns);
      const std::vector<std::string> rows = RandomRows(format, seed);
      std::vector<std::string> expected;
      std::vector<Value> values(columns.size());
      for (const std::string& row : rows) {
        Must(DecodeRow(format.kv_format, columns, row, values));
        EncodeRow(format.kv_format, fewer, pick(values), expected.emplace_back());
      }

      std::string projected = Must(Project(format, chosen, MakeLogBatch(format, rows)));
      ResealLogBatch(projected);
      TableFormat narrow = format;
      narrow.layout = ArrowLayout(fewer);
      ASSERT_EQ(RowsIn(narrow, projected), expected) << "seed " << seed;
    }
  }
}

TEST(KvBatch, ThatIsCutShortAnywhereIsRefused) {
  const std::string whole = MakeKvBatch(std::to_array<KvRecord>({{"a", "row"}, {"b", ""}}));
  EXPECT_EQ(Must(KvBatchReader::Open(whole)).Next().row, "row");
  for (size_t size = 0; size < whole.size(); ++size) {
    std::string batch = whole.substr(0, size);
    ResealKvBatch(batch);
    EXPECT_TRUE(Failed(KvBatchReader::Open(batch), Errc::kMalformed)) << size;
  }
}

TEST(Row, WithAValueThatNoReaderTakesIsRefusedByColumn) {
  const auto check = [](DataType type, Value value) {
    return CheckValues(RowFormat::kCompacted, std::array{Field{"price", std::move(type)}},
                       std::array{value});
  };
  const DataType decimal = {.kind = TypeKind::kDecimal, .precision = 2};
  EXPECT_TRUE(check(decimal, Value::Number(-99)));
  EXPECT_TRUE(Failed(check(decimal, Value::Number(100)), Errc::kMalformed, "price"));
  EXPECT_TRUE(Failed(check({TypeKind::kInt, false}, {}), Errc::kMalformed, "price"));
  EXPECT_TRUE(Failed(check({TypeKind::kString}, Value::Bytes("\xff")), Errc::kMalformed, "price"));
}

}  // namespace
}  // namespace freshet
