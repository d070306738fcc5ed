#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/result.h"

namespace freshet::backup {

constexpr uint64_t kMaxPieceBytes = 8 << 20;
constexpr uint64_t kMaxManifestBytes = 256 << 20;

// Some bytes of a file. Backups that have the same piece share it.
struct Piece {
  static Piece Of(std::string_view bytes);
  bool operator==(const Piece&) const = default;

  std::string hash;  // SHA-256, in hexadecimal.
  uint64_t bytes = 0;
};

// What one backup holds.
struct Manifest {
  struct Entry {
    bool operator==(const Entry&) const = default;

    std::string stamp;  // While a file has the same, it has not changed.
    std::vector<Piece> pieces;
  };

  // `name` is for errors.
  static Result<Manifest> Decode(std::string_view text, std::string_view name);
  [[nodiscard]] std::string Encode() const;
  [[nodiscard]] uint64_t bytes() const;

  Timestamp taken;
  std::map<std::string, Entry> files;  // By their paths below the data folder.
};

bool IsHash(std::string_view text);

}  // namespace freshet::backup
