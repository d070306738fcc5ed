#include <filesystem>
#include <random>

#include "backup/repository.h"
#include "backup/shadow_disk.h"
#include "backup/transfer.h"
#include "base/bytes.h"
#include "base/random.h"
#include "testing/matchers.h"
#include "testing/sim_disk.h"

namespace freshet::backup {
namespace {

using testing::ElementsAre;

std::string ReadAll(File& file) {
  std::string bytes(Must(file.Size()) + 10, '?');
  bytes.resize(Must(file.Read(0, bytes)));
  return bytes;
}

Manifest Sample(const std::string& path) {
  return {Timestamp(Millis(5)), {{path, {"stamp", {Piece::Of("ash"), Piece::Of("birch")}}}}};
}

TEST(Piece, IsNamedBySha256) {
  EXPECT_EQ(Piece::Of("abc").hash,
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Manifest, WithAnyByteChangedOrCutIsRefused) {
  const std::string text = Sample("log/1/0/x.log").Encode();
  EXPECT_EQ(Must(Manifest::Decode(text, "m")).files, Sample("log/1/0/x.log").files);
  for (size_t at = 0; at + 1 < text.size(); ++at) {
    std::string changed = text;
    changed[at] = static_cast<char>(changed[at] ^ 1);
    EXPECT_FALSE(Manifest::Decode(changed, "m")) << at;
    EXPECT_FALSE(Manifest::Decode(text.substr(0, at), "m")) << at;
  }
}

TEST(Manifest, NamesNothingOutsideTheFolder) {
  for (const char* path : {"/etc/x", "../x", "log/../../x", "", "log/"})
    EXPECT_TRUE(Failed(Manifest::Decode(Sample(path).Encode(), "m"), Errc::kDamaged, "outside"));
}

TEST(Manifest, OfALaterVersionIsRefusedByName) {
  EXPECT_TRUE(Failed(Manifest::Decode("{\"version\":2}\n", "7.jsonl"), Errc::kNewerFormat,
                     "7.jsonl has format version 2"));
}

TEST(Receiver, TakesNoStreamThatLacksItsManifest) {
  std::vector<std::string> pieces;
  Receiver receiver([&](std::string_view bytes) { return pieces.emplace_back(bytes), Status(); });
  for (const char byte : std::string_view("P\3\0\0\0ashP\5\0\0\0bir", 16))
    ASSERT_TRUE(receiver.Add({&byte, 1}));
  EXPECT_THAT(pieces, ElementsAre("ash"));
  EXPECT_TRUE(Failed(receiver.Finish(), Errc::kIo, "broke off"));
}

TEST(Repository, KeepsNoBackupWhosePiecesAnotherHasPruned) {
  const std::string place = testing::TempDir() + "backups-" + RandomHex();
  Repository repository = Must(Repository::Open(place, {}));
  const auto frame = [](char kind, std::string_view bytes) {
    std::string head(1, kind);
    Put<uint32_t>(head, bytes.size());
    return head.append(bytes);
  };
  for (const bool pruned : {true, false}) {
    const auto added = repository.Add([&](const Manifest&, const Sink& sink) -> Status {
      TRY(sink(frame('P', "ash") + frame('P', "birch")));
      if (pruned) TRY(TRY(Repository::Open(place, {})).Prune(1));
      return sink(frame('M', Sample("log/x").Encode()));
    });
    if (pruned) EXPECT_TRUE(Failed(added, Errc::kConflict, "--keep of another backup"));
    EXPECT_EQ(Must(repository.Numbers()).size(), pruned ? 0 : 1);
  }
  std::filesystem::remove_all(place);
}

TEST(ShadowDisk, ActsAsAFileAndLeavesTheRealOneAlone) {
  for (uint32_t seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    const auto noise = [&](size_t size) {
      std::string bytes(size, '\0');
      for (char& byte : bytes) byte = static_cast<char>(random() % 2);
      return bytes;
    };
    SimDisk real;
    ASSERT_TRUE(real.CreateDirectories("/d"));
    const std::string original = noise(10'000);
    ASSERT_TRUE(Must(real.Open("/d/f", OpenMode::kCreate))->Write(0, {original}));
    const std::unique_ptr<Disk> shadow = NewShadowDisk(real);
    std::string model = original;
    for (int step = 0; step < 50; ++step) {
      const auto file = Must(shadow->Open("/d/f", OpenMode::kExisting));
      const size_t position = random() % 15'000;
      if (random() % 4 == 0) {
        model.resize(position);
        ASSERT_TRUE(file->Truncate(position));
      } else {
        const std::string bytes = noise(1 + random() % (step % 2 == 0 ? 2 : 9000));
        model.resize(std::max(model.size(), position + bytes.size()));
        model.replace(position, bytes.size(), bytes);
        ASSERT_TRUE(file->Write(position, {bytes}));
      }
      ASSERT_EQ(ReadAll(*file), model) << "seed " << seed;
    }
    ASSERT_TRUE(shadow->Remove("/d/f"));
    ASSERT_TRUE(shadow->Open("/d/e/g", OpenMode::kCreate));
    EXPECT_THAT(Must(shadow->List("/d")), ElementsAre("e"));
    EXPECT_THAT(Must(real.List("/d")), ElementsAre("f"));
    EXPECT_EQ(ReadAll(*Must(real.Open("/d/f", OpenMode::kExisting))), original);
  }
}

}  // namespace
}  // namespace freshet::backup
