#include "base/scram.h"

#include <gtest/gtest.h>

namespace freshet {
namespace {

// The keys for the password and salt of the example in RFC 7677.
constexpr std::string_view kPencil =
    "SCRAM-SHA-256$4096:W22ZaJ0SNY7soEsUEjb6gQ==$WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=:"
    "wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU=";

TEST(ScramVerifier, MatchesOnlyItsPassword) {
  const ScramVerifier verifier = ScramVerifier::Parse(kPencil).value();
  EXPECT_TRUE(verifier.Matches("pencil"));
  for (const std::string_view other :
       {std::string_view("pencil\0", 7), std::string_view("Pencil"), std::string_view(""), kPencil})
    EXPECT_FALSE(verifier.Matches(other));
}

TEST(ScramVerifier, HasAnotherSaltEachTime) {
  const ScramVerifier first = ScramVerifier::Of("pencil");
  EXPECT_NE(first.stored_key, ScramVerifier::Of("pencil").stored_key);
  EXPECT_TRUE(ScramVerifier::Parse(first.Format()).value().Matches("pencil"));
}

TEST(ScramVerifier, IsNotReadFromAnyOtherText) {
  for (size_t size = 0; size < kPencil.size(); ++size)
    EXPECT_FALSE(ScramVerifier::Parse(kPencil.substr(0, size))) << size;
  EXPECT_FALSE(ScramVerifier::Parse(std::string(kPencil).replace(10, 3, "512")));
  EXPECT_FALSE(ScramVerifier::Parse(std::string(kPencil).replace(14, 4, "0")));
}

}  // namespace
}  // namespace freshet
