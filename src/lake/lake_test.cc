#include <arrow/array/data.h>
#include <arrow/type.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "base/random.h"
#include "lake/avro.h"
#include "lake/numbered_log.h"
#include "lake/progress.h"
#include "lake/rows/file_reader.h"
#include "lake/rows/file_writer.h"
#include "lake/store/s3_endpoint.h"
#include "lake/tiering/compaction_choice.h"
#include "testing/matchers.h"
#include "testing/seeds.h"

namespace freshet {
namespace {

class NumberedLogTest : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(folder_); }
  NumberedLog Open() { return {*store_, {folder_, "v", ".json"}}; }

  std::string folder_ = testing::TempDir() + NewUuid();
  std::shared_ptr<FileStore> store_ = NewLocalStore();
};

TEST_F(NumberedLogTest, OnlyOneOfTwoWritersAppends) {
  NumberedLog first = Open();
  NumberedLog second = Open();
  EXPECT_TRUE(Must(first.Append("a")));
  EXPECT_FALSE(Must(second.Append("b")));
  Must(second.Refresh());
  EXPECT_TRUE(Must(second.Append("c")));
  EXPECT_FALSE(Must(first.Append("d")));
  Must(first.Refresh());
  EXPECT_EQ(first.last()->bytes, "c");
}

TEST_F(NumberedLogTest, AWriterThatSleptThroughATrimDoesNotCommit) {
  NumberedLog newborn = Open();
  NumberedLog writer = Open();
  Must(writer.Append("first"));
  NumberedLog sleeper = Open();
  Must(sleeper.Refresh());
  for (int i = 0; i < 5; ++i) Must(writer.Append(std::to_string(i)));
  EXPECT_EQ(Must(writer.Trim(Timestamp::max())), 5);

  EXPECT_FALSE(Must(sleeper.Append("late")));
  EXPECT_EQ(newborn.Append("late").error().code, Errc::kConflict);
  Must(sleeper.Refresh());
  EXPECT_EQ(sleeper.last()->number, 6);
  Must(writer.Trim(Timestamp()));
  EXPECT_THAT(Must(writer.List()), testing::SizeIs(2));
}

TEST(ProgressTest, HasItsStoredFormAndRefusesANewerOne) {
  Progress progress{"id", 2};
  progress.Set({7, 1}, Offset{40});
  constexpr auto kStored = R"({"ends":[[7,[0,40]]],"owner":"id","schema":2,"version":1})";
  EXPECT_EQ(Encode(progress), kStored);
  EXPECT_EQ(Must(DecodeProgress(kStored)), progress);
  EXPECT_EQ(DecodeProgress(R"({"version":2})").error().code, Errc::kNewerFormat);
}

std::string S3UrlOf(const Properties& settings, const std::string& uri) {
  return Must(S3Endpoint::Parse(settings)).UrlOf(uri);
}

TEST(S3EndpointTest, ABucketWithADotStaysOutOfTheHostName) {
  EXPECT_EQ(S3UrlOf({}, "s3://lake/a b"), "https://lake.s3.us-east-1.amazonaws.com/a%20b");
  EXPECT_EQ(S3UrlOf({{"s3.region", "eu-west-1"}}, "s3://my.lake/a"),
            "https://s3.eu-west-1.amazonaws.com/my.lake/a");
  EXPECT_EQ(S3UrlOf({{"s3.path-style-access", "false"}}, "s3://my.lake/a"),
            "https://s3.us-east-1.amazonaws.com/my.lake/a");
}

TEST(S3EndpointTest, IsPlainHttpOnlyIfItSaysSo) {
  EXPECT_EQ(S3UrlOf({{"s3.endpoint", "store:9000"}}, "s3://b/k"), "https://store:9000/b/k");
  EXPECT_EQ(S3UrlOf({{"s3.endpoint", "[::1]"}}, "s3://b/k"), "https://[::1]/b/k");
  EXPECT_EQ(S3UrlOf({{"s3.endpoint", "http://store:9000"}}, "s3://b/k"), "http://store:9000/b/k");
  EXPECT_TRUE(Failed(S3Endpoint::Parse({{"s3.endpoint", "ftp://store"}}), Errc::kInvalidConfig));
}

TEST(AvroTest, DamageIsAnErrorAndNeverACrash) {
  const Json schema =
      AvroRecord("r", {{"name", "string", 1}, {"sizes", AvroOptional(AvroArray("long")), 2}});
  const std::string file =
      WriteAvro(schema, {{{"name", "ash"}, {"sizes", {1, -2}}}, {{"name", ""}}});
  const std::vector<Json> records =
      Must(ReadAvro(file, AvroRecord("r", {{"renamed", "string", 1}})));
  EXPECT_EQ(Json(records).dump(),
            R"([{"renamed":"ash","sizes":[1,-2]},{"renamed":"","sizes":null}])");
  for (size_t size = 0; size < file.size(); ++size) {
    // A file may end after its header.
    EXPECT_THAT(ReadAvro(file.substr(0, size)).value_or({}), testing::IsEmpty());
    for (const char byte : {'\0', '\x7f', '\xff'}) {
      std::string damaged = file;
      damaged[size] = byte;
      EXPECT_LE(ReadAvro(damaged).value_or({}).size(), 2);
    }
  }
}

TEST(AvroTest, RecordsMayOmitArraysAndBeLargerThanADefault) {
  const Json schema = AvroRecord("r", {{"key", "bytes"}, {"files", AvroArray("string")}});
  const Json key = Binary(std::string(2 << 20, '\xff'));
  const Json record{{"key", key}};
  const Json whole{{"key", key}, {"files", Json::array()}};
  const std::vector<Json> records = Must(ReadAvro(WriteAvro(schema, std::vector<Json>(2, record))));
  EXPECT_TRUE(records == std::vector<Json>(2, whole));
}

TEST(FileReaderTest, FindsColumnsByTheirFieldIds) {
  const DataType number{TypeKind::kBigInt};
  const Columns written({{"dropped", number, 1}, {"old", number, 2}});
  const std::string path = testing::TempDir() + NewUuid();
  const FileSpace space{
      NewLocalStore(), {Dialect::kIceberg, written.fields}, 1 << 20, [&](const DataFile&) {
        return path + ".parquet";
      }};
  const auto rows = written.NewWriter();
  Must(rows->Add(std::array{Value::Number(10), Value::Number(20)}));
  FileWriter writer(space, {});
  Files files;
  Must(writer.Add(Must(BatchOf(rows))));
  Must(writer.Finish(files));

  const Columns wanted({{"renamed", number, 2}, {"dropped", number, 3}});
  const Batch read = Must(Must(FileReader::Open(space.store, {Dialect::kIceberg, wanted.fields},
                                                *files.at(0), wanted.layout, {}))
                              .Next());
  std::filesystem::remove(files[0]->path);
  const ArrowView view = Must(ViewOf(read, wanted.layout));
  std::string bytes;
  EXPECT_EQ(view.Read(0, 0, RowFormat::kCompacted, bytes), Value::Number(20));
  EXPECT_TRUE(view.nodes[1].IsNull(0));
}

TEST(CompactionChoiceTest, FilesStayFewAndARowIsRewrittenAFewTimes) {
  constexpr int64_t kTarget = 1'000'000;
  for (const uint64_t seed : Seeds(3)) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    Files files;
    int64_t added = 0;
    int64_t rewritten = 0;
    for (int round = 0; round < 2000; ++round) {
      const auto bytes = static_cast<int64_t>(1 + random() % 2000);
      files.push_back(std::make_shared<DataFile>(
          DataFile{.offsets = {Offset{added}, Offset{added + bytes}}, .bytes = bytes}));
      added += bytes;
      for (Files inputs; !(inputs = ChooseSmallFiles(files, kTarget)).empty();) {
        DataFile merged{.offsets = {inputs.front()->offsets.begin, inputs.back()->offsets.end}};
        for (const FilePtr& input : inputs) merged.bytes += input->bytes;
        ASSERT_EQ(merged.bytes, merged.offsets.end - merged.offsets.begin);
        rewritten += merged.bytes;
        std::erase_if(files,
                      [&](const FilePtr& file) { return std::ranges::contains(inputs, file); });
        files.push_back(std::make_shared<DataFile>(merged));
      }
      ASSERT_LE(files.size(), 30);
    }
    EXPECT_LE(rewritten, 5 * added);
  }
}

}  // namespace
}  // namespace freshet
