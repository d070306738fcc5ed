#include "rowset/checksummed_file.h"

#include <random>

#include "base/bytes.h"
#include "testing/matchers.h"
#include "testing/sim_disk.h"

namespace freshet {
namespace {

class ChecksummedFile : public testing::Test {
 protected:
  // Writes it in pieces of any size.
  std::string Write(const std::string& to, size_t size) {
    std::string bytes(size, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    const auto file = Must(CreateChecksummed(disk, to));
    for (size_t at = 0, count = 0; at < size; at += count) {
      count = std::min<size_t>(random() % 20'000, size - at);
      Must(file->Write(at, {std::string_view(bytes).substr(at, count)}));
    }
    Must(file->Sync());
    return bytes;
  }

  Result<std::string> ReadAll(const std::string& from) {
    std::string bytes;
    TRY(ReadThrough(*TRY(OpenChecksummed(disk, from)),
                    [&](std::string_view piece) { bytes += piece; }));
    return bytes;
  }

  std::shared_ptr<File> Plain(const std::string& name) {
    return Must(disk.Open(name, OpenMode::kExisting));
  }

  std::string Stored(const std::string& name) {
    std::string bytes(Must(Plain(name)->Size()), '\0');
    Must(Plain(name)->Read(0, bytes));
    return bytes;
  }

  void Flip(const std::string& name, uint64_t position) {
    std::string byte(1, '\0');
    Must(Plain(name)->Read(position, byte));
    byte[0] = static_cast<char>(byte[0] ^ (1 << position % 8));
    Must(Plain(name)->Write(position, {byte}));
  }

  SimDisk disk;
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the same bytes in each run.
  std::mt19937 random{1};
  const std::string path = "/f";
};

TEST_F(ChecksummedFile, GivesAnyRangeOfAFileOfAnySize) {
  for (const size_t size : {0, 1, 4095, 4096, 4097, 50'000, 4 << 20, (4 << 20) + 9000}) {
    const std::string bytes = Write(path, size);
    const auto file = Must(OpenChecksummed(disk, path));
    EXPECT_EQ(Must(file->Size()), size);
    EXPECT_TRUE(Must(ReadAll(path)) == bytes);
    for (int step = 0; step < 200; ++step) {
      const size_t position = step % 2 == 0 ? random() % (size + 10) : size - size / 500 / step;
      std::string found(random() % 15'000, '\0');
      const std::string expected = bytes.substr(std::min(position, size), found.size());
      found.resize(Must(file->Read(position, found)));
      ASSERT_TRUE(found == expected) << size << " " << position;
    }
  }
}

TEST_F(ChecksummedFile, FindsAFlipInAnyByteOfEitherFile) {
  const std::string bytes = Write(path, 9000);
  for (const std::string& name : {path, ChecksumPath(path)}) {
    for (uint64_t position = 0; position < Must(Plain(name)->Size()); ++position) {
      Flip(name, position);
      ASSERT_TRUE(Failed(ReadAll(path), Errc::kDamaged, name)) << position;
      ASSERT_EQ(Must(HasChecksums(disk, path)), name == path) << position;
      Flip(name, position);
    }
  }
  EXPECT_EQ(Must(ReadAll(path)), bytes);
}

TEST_F(ChecksummedFile, ServesTheBlocksAroundADamagedOneButNeverThatOne) {
  Write(path, 20'000);
  Flip(path, 5000);
  const auto file = Must(OpenChecksummed(disk, path));
  std::string few(10, '\0');
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(file->Read(4000, few));
    EXPECT_TRUE(Failed(file->Read(4090, few), Errc::kDamaged, "bytes 4096 to 8191"));
    EXPECT_TRUE(Failed(file->Read(8000, few), Errc::kDamaged, "bytes 4096 to 8191"));
    EXPECT_TRUE(file->Read(8192, few));
  }
}

TEST_F(ChecksummedFile, ThatIsCutShortOrMissingIsDamaged) {
  for (const std::string& name : {path, ChecksumPath(path)}) {
    Write(path, 8192);
    Must(Plain(name)->Truncate(Must(Plain(name)->Size()) - 1));
    EXPECT_TRUE(Failed(ReadAll(path), Errc::kDamaged, name));
    Must(disk.Remove(name));
    EXPECT_TRUE(Failed(ReadAll(path), Errc::kDamaged, name + " is missing"));
  }
}

TEST_F(ChecksummedFile, DoesNotPassUnderAnotherName) {
  Write(path, 100);
  Write("/g", 100);
  Must(Plain(path)->Write(0, {Stored("/g")}));
  Must(Plain(ChecksumPath(path))->Write(0, {Stored(ChecksumPath("/g"))}));
  EXPECT_TRUE(Failed(ReadAll(path), Errc::kDamaged, path));
}

TEST_F(ChecksummedFile, OfANewerVersionIsRefusedByName) {
  Write(path, 100);
  std::string header = Stored(ChecksumPath(path)).substr(0, 16);
  header[0] = 2;
  Put<uint32_t>(header, Crc32c(header));
  Must(Plain(ChecksumPath(path))->Write(0, {header}));
  EXPECT_TRUE(Failed(ReadAll(path), Errc::kNewerFormat, "/f.crc has format version 2"));
}

}  // namespace
}  // namespace freshet
