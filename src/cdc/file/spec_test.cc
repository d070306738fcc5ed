#include "cdc/file/spec.h"

#include <boost/algorithm/string.hpp>

#include "cdc/definition.h"
#include "testing/matchers.h"

namespace freshet::cdc {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kStart = R"(source:
  type: mysql
  hostname: db
  username: u
  password: ${SECRET}
  tables: app.\.*, b[0-9]{1,2}.t
sink:
  type: values
)";

Result<Spec> Parse(const std::string& yaml) {
  return Definition{.file = yaml, .variables = {{"SECRET", "a: #b ${SECRET}"}}}.Parse();
}

std::string ErrorOf(std::string_view more) {
  const Result<Spec> spec = Parse(fmt::format("{}{}", kStart, more));
  return spec ? "" : spec.error().message;
}

TEST(SpecTest, AVariableStaysText) {
  EXPECT_EQ(Must(Parse(std::string(kStart))).source.Text("password"), "a: #b ${SECRET}");
  const std::string literal =
      boost::replace_all_copy(std::string(kStart), "${SECRET}", "$${A} ${ $1");
  EXPECT_EQ(Must(Parse(literal)).source.Text("password"), "${A} ${ $1");
}

TEST(SpecTest, AFileMayBeSavedInAnyUsualWay) {
  const std::string clean =
      fmt::format("{}pipeline:\n  schema.change.behavior: try_evolve\n", kStart);
  for (const std::string& yaml :
       {"\xEF\xBB\xBF" + clean, boost::replace_all_copy(clean, "\n", "  \r\n\r\n"),
        "---\n# a title\n" + clean,
        boost::replace_all_copy(clean, "schema.change.behavior: try_evolve",
                                "Schema: {change.Behavior: TRY-EVOLVE}"),
        boost::replace_all_copy(clean, "type: mysql", "TYPE: ' MySQL'")}) {
    const Spec spec = Must(Parse(yaml));
    EXPECT_EQ(spec.behavior, Behavior::kTryEvolve);
    EXPECT_EQ(spec.source.Text("type"), "mysql");
  }
}

TEST(SpecTest, TheServerIdIsTheFirstOfItsRangeIfThereIsOne) {
  const auto id = [](std::string_view given) {
    return Must(Parse(boost::replace_first_copy(std::string(kStart), "  hostname",
                                                fmt::format("  server-id: {}\n  hostname", given))))
        .server_id;
  };
  EXPECT_EQ(id("5400-5404"), 5400);
  EXPECT_EQ(id("''"), std::nullopt);
  EXPECT_EQ(id("'-'"), std::nullopt);
}

TEST(SpecTest, FaultsHaveTheirLineAndNoValue) {
  EXPECT_THAT(ErrorOf("pipline: {}"),
              HasSubstr("line 9: unknown key \"pipline\"; did you mean 'pipeline'?"));
  EXPECT_THAT(ErrorOf("pipeline:\n  parallelism: 0"), HasSubstr("line 10: parallelism"));
  EXPECT_THAT(ErrorOf("route:\n  - source-table: a.b"),
              HasSubstr("line 10: route needs 'sink-table'"));
  EXPECT_THAT(ErrorOf("route:\n  source-table: a.b"), HasSubstr("line 9: 'route' is a list"));
  EXPECT_THAT(ErrorOf("transform:\n  - source-table: a.*"), HasSubstr(R"(\.* is any name)"));
  EXPECT_THAT(ErrorOf("pipeline:\n  user-defined-function:\n    - name: f"),
              HasSubstr("runs no Java"));
  EXPECT_THAT(ErrorOf("  type: kafka"), HasSubstr("line 9: a key is set twice"));
  EXPECT_THAT(ErrorOf("  include.schema.changes: [colum]"), HasSubstr("did you mean"));
  for (const char* slip :
       {"  password:hunter2\n", "  password=hunter2: x\n", "  password: *hunter2\n"})
    EXPECT_THAT(ErrorOf(slip), testing::AllOf(HasSubstr("line "), Not(HasSubstr("hunter2"))));
}

TEST(SpecTest, AliasesAndNestingCannotMakeItEndless) {
  std::string yaml = "pipeline:\n  a0: &a0 {x: 1, y: 1}\n";
  for (int i = 1; i < 60; ++i)
    yaml += fmt::format("  a{0}: &a{0} {{x: *a{1}, y: *a{1}}}\n", i, i - 1);
  EXPECT_THAT(ErrorOf(yaml), HasSubstr("more than"));
  EXPECT_THAT(ErrorOf("pipeline: &loop {x: *loop}"), HasSubstr("line 9"));
  EXPECT_THAT(ErrorOf("pipeline: " + std::string(100'000, '[')), HasSubstr("not valid YAML"));
}

TEST(SpecTest, PatternsMatchWholePartsInAnyCase) {
  const Spec spec = Must(Parse(std::string(kStart)));
  EXPECT_TRUE(spec.Captures({"", "APP", "any"}));
  EXPECT_TRUE(spec.Captures({"", "b12", "t"}));
  EXPECT_FALSE(spec.Captures({"", "b123", "t"}));
  EXPECT_FALSE(spec.Captures({"", "apps", "t"}));
}

TEST(SpecTest, EveryRouteThatMatchesAppliesOnce) {
  const Spec spec = Must(Parse(fmt::format(R"({}route:
  - {{source-table: 'app.(\.)_\d', sink-table: ods.$1}}
  - {{source-table: app.\.*, sink-table: ods.a}}
  - {{source-table: app.\.*, sink-table: raw.<>_$1, replace-symbol: <>}})",
                                           kStart)));
  EXPECT_THAT(spec.SinksOf({"", "app", "a_1"}),
              ElementsAre(TableName{"", "ods", "a"}, TableName{"", "raw", "a_1_$1"}));
  EXPECT_THAT(spec.SinksOf({"", "App", "t"}), ElementsAre(TableName{"", "App", "t"}));
}

TEST(SpecTest, ANewerDefinitionIsRefusedByName) {
  const Definition given{"name", "7",          {"ann", "host", true},
                         "file", {{"A", "b"}}, Definition::DesiredState::kStopped};
  std::string stored = given.Encode();
  EXPECT_EQ(Must(Definition::Decode(stored)).Encode(), stored);
  stored[0] = 2;
  EXPECT_THAT(Definition::Decode(stored).error().message,
              HasSubstr("a pipeline's definition has format version 2"));
}

}  // namespace
}  // namespace freshet::cdc
