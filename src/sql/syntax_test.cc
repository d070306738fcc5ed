#include <ranges>

#include "sql/lexer.h"
#include "sql/table_syntax.h"
#include "testing/matchers.h"

namespace freshet {
namespace {

using testing::ElementsAre;

Result<TableDescriptor> Define(std::string_view text) {
  Parser parser(text);
  Properties options;
  TableDescriptor table = TRY(ParseTableDefinition(parser, options));
  TRY(parser.End());
  TRY(ApplyOptions(options, table));
  return table;
}

TEST(Lexer, OnlyABareSemicolonEndsAStatement) {
  EXPECT_THAT(SplitStatements("a ';''' \";\" `;`; -- ;\n; b /* ; /* ; */ ; */ $x$;$x$ e'\\';' ;"),
              ElementsAre("a ';''' \";\" `;`", "b /* ; /* ; */ ; */ $x$;$x$ e'\\';'"));
  EXPECT_TRUE(EndsStatement("a; -- done"));
  EXPECT_FALSE(EndsStatement("a ';"));
}

TEST(Lexer, BackquotedNamesStayNames) {
  EXPECT_EQ(ToDuckSql("SELECT `a\"``b`, '`c`'"), "SELECT \"a\"\"`b\", '`c`'");
}

TEST(Parser, AnErrorGivesThePlaceButNoQuotedText) {
  EXPECT_EQ(Parser("(a = 1,\n 'key' 'secret')").Options().error().message,
            "expected '=' at line 2, column 8, but found a quoted text");
}

TEST(TableSyntax, TypesHaveFlinksSpellingsAndDefaults) {
  for (const auto& [written, meant] : Properties{{"varchar(20) not null", "STRING NOT NULL"},
                                                 {"NUMERIC", "DECIMAL(10, 0)"},
                                                 {"DATETIME", "TIMESTAMP(6)"},
                                                 {"INT NOT NULL ARRAY", "ARRAY<INT NOT NULL>"}}) {
    Parser parser(written);
    EXPECT_EQ(ToString(Must(ParseType(parser))), meant);
  }
}

TEST(TableSyntax, DeepTypesAreRefused) {
  for (const std::string_view step : {"ARRAY<", "ROW<a "}) {
    const auto opening = std::views::repeat(step, 100'000) | std::views::join;
    EXPECT_TRUE(Failed(Define("(a " + std::string(std::from_range, opening)), Errc::kInvalidTable,
                       "32 deep"));
  }
}

TEST(TableSyntax, DorissClausesMeanWhatFlinksOptionsDo) {
  const TableDescriptor doris = Must(Define(
      R"((id INT, v INT) UNIQUE KEY(ID) DISTRIBUTED BY HASH(id) BUCKETS 3 PROPERTIES ("a" = "b"))"));
  const TableDescriptor flink =
      Must(Define("(id INT, v INT, PRIMARY KEY (id) NOT ENFORCED) WITH ('bucket.num' = '3', "
                  "'bucket.key' = 'id', 'a' = 'b')"));
  EXPECT_EQ(ToJson(doris), ToJson(flink));
  EXPECT_THAT(flink.schema.primary_key, ElementsAre("id"));
}

TEST(TableSyntax, AShownTableKeepsItsTextsAndHidesItsSecrets) {
  const std::string shown = ToCreateStatement(
      {"d", "t"}, Must(Define("(`a``) --` INT COMMENT 'it''s') WITH ('s3.secret-key' = 'hush')")));
  const TableDescriptor again = Must(Define(shown.substr(shown.find('('))));
  EXPECT_EQ(again.schema.columns.at(0).name, "a`) --");
  EXPECT_EQ(again.schema.columns.at(0).comment, "it's");
  EXPECT_FALSE(shown.contains("hush"));
}

}  // namespace
}  // namespace freshet
