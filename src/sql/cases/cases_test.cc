#include <filesystem>
#include <fstream>
#include <iterator>

#include "sql/cases/runner.h"
#include "testing/matchers.h"

namespace freshet::cases {
namespace {

namespace fs = std::filesystem;

// The program is run from the root of the checkout.
std::vector<fs::path> CaseFiles() {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator("src/sql/cases")) {
    if (entry.path().extension() == ".test") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

class Cases : public testing::TestWithParam<fs::path> {};

TEST_P(Cases, Pass) {
  std::ifstream file(GetParam());
  const std::string text(std::istreambuf_iterator<char>(file), {});
  const Status status = RunScript(GetParam().string(), text);
  EXPECT_TRUE(status) << status.error().message;
}

INSTANTIATE_TEST_SUITE_P(Sql, Cases, testing::ValuesIn(CaseFiles()),
                         [](const auto& file) { return file.param.stem().string(); });

// Passes if the record fails as the second of its file, with its line and this text.
testing::AssertionResult Fails(const std::string& record, std::string_view text) {
  const Status status = RunScript("a.test", "# First.\nstatement ok\nSELECT 1\n\n" + record);
  const testing::AssertionResult placed = Failed(status, Errc::kMalformed, "a.test:5: ");
  return placed ? Failed(status, Errc::kMalformed, text) : placed;
}

TEST(CaseRunner, FailsOnOtherRows) {
  for (const std::string rows : {"", "1", "2\n1", "1\n3", "1\n2\n3", "1\t2", "1.0\n2"})
    EXPECT_TRUE(Fails("query\nFROM range(1, 3)\n----\n" + rows, "found:\n1\n2")) << rows;
  EXPECT_TRUE(Fails("query\nSELECT ''\n----\nNULL", "found:\n(empty)"));
  EXPECT_TRUE(Fails("query with names\nSELECT 1 AS a\n----\nb\n1", "found:\na\n1"));
}

TEST(CaseRunner, FailsOnAPatternThatIsMissingOrUnwanted) {
  for (const std::string patterns : {"elm", "ash\nelm", "!a.h"})
    EXPECT_TRUE(Fails("query matching\nSELECT 'ash'\n----\n" + patterns, "found:\nash"));
  EXPECT_TRUE(Fails("query matching\nSELECT 1\n----\n(", "no regular expression"));
}

TEST(CaseRunner, FailsOnAnErrorThatIsNotExpected) {
  EXPECT_TRUE(Fails("statement ok\nFROM t", "found:\nNOT_FOUND"));
  EXPECT_TRUE(Fails("query\nFROM t\n----", "found:\nNOT_FOUND"));
  EXPECT_TRUE(Fails("query matching\nFROM t\n----\nNOT_FOUND", "found:\nNOT_FOUND"));
}

TEST(CaseRunner, FailsOnAnotherErrorOrNone) {
  EXPECT_TRUE(Fails("statement error\nSELECT 1\n----\nINVALID", "found:\nsuccess"));
  for (const std::string parts : {"NOT_FOUND", "elm", "ash\nINVALID"})
    EXPECT_TRUE(Fails("statement error\nSELECT error('ash')\n----\n" + parts, "found:\nINVALID"));
}

TEST(CaseRunner, RefusesARecordThatWouldCheckLessThanItSeemsTo) {
  EXPECT_TRUE(Fails("querry\nSELECT 1", "'querry' is none of"));
  EXPECT_TRUE(Fails("query\nSELECT 1", "needs '----'"));
  EXPECT_TRUE(Fails("statement ok\nSELECT 1\n----\n2", "takes no '----'"));
  EXPECT_TRUE(Fails("statement error\nFROM t\n----", "needs a line"));
  EXPECT_TRUE(Fails("restart\nstatement ok\nFROM t", "a blank line"));
  EXPECT_TRUE(Failed(RunScript("a.test", "# Nothing.\n"), Errc::kMalformed, "no record"));
}

}  // namespace
}  // namespace freshet::cases
