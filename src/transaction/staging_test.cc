#include "transaction/staging.h"

#include <ranges>

#include "testing/matchers.h"
#include "testing/sim_disk.h"

namespace freshet {
namespace {

// The first two parts are in the file, and the third is held.
class StagingTest : public testing::Test {
 protected:
  StagingTest() {
    for (const std::string& batch : batches_) Must(staging_.Add({.batch = batch}));
    file_ = Must(disk_.Open(staging_.path(), OpenMode::kExisting));
  }

  [[nodiscard]] Result<std::vector<std::string>> ReadBatches() const {
    std::vector<std::string> read;
    TRY(staging_.Read([&](const StagedPart& part) -> Status {
      read.emplace_back(part.batch);
      return {};
    }));
    return read;
  }

  // The whole first part, the start of the second, and its last byte.
  [[nodiscard]] std::vector<uint64_t> Positions() const {
    std::vector<uint64_t> positions(std::from_range, std::views::iota(0U, 40U));
    positions.push_back(Must(file_->Size()) - 1);
    return positions;
  }

  const std::vector<std::string> batches_{"first", std::string(300'000, 'x'), "third"};
  SimDisk disk_;
  Staging staging_{disk_, "/staged"};
  std::shared_ptr<File> file_;
};

TEST_F(StagingTest, NoticesAFlippedBit) {
  for (const uint64_t position : Positions()) {
    std::string byte(1, '\0');
    Must(file_->Read(position, byte));
    Must(file_->Write(position, {std::string(1, static_cast<char>(byte[0] ^ 1))}));
    EXPECT_TRUE(Failed(ReadBatches(), Errc::kDamaged, "of /staged is damaged")) << position;
    Must(file_->Write(position, {byte}));
  }
  EXPECT_TRUE(Must(ReadBatches()) == batches_);
}

TEST_F(StagingTest, NoticesAFileThatIsCutShort) {
  for (const uint64_t size : Positions() | std::views::reverse) {
    Must(file_->Truncate(size));
    EXPECT_TRUE(Failed(ReadBatches(), Errc::kDamaged, "of /staged is damaged")) << size;
  }
}

}  // namespace
}  // namespace freshet
