#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace freshet {

// What a server keeps in place of a password for SCRAM-SHA-256 (RFC 5802 and RFC 7677). It can
// check a password, but cannot be used to log in. As in Kafka, passwords are hashed as they are
// given, without SASLprep.
struct ScramVerifier {
  // With a new random salt.
  static ScramVerifier Of(std::string_view password);
  // None unless `text` has the form that Format() writes.
  static std::optional<ScramVerifier> Parse(std::string_view text);

  // "SCRAM-SHA-256$iterations:salt$StoredKey:ServerKey" in base64, as RFC 5803 and PostgreSQL have.
  [[nodiscard]] std::string Format() const;
  // Takes about a millisecond of CPU time, by design.
  [[nodiscard]] bool Matches(std::string_view password) const;

  bool operator==(const ScramVerifier&) const = default;

  int iterations = 0;
  std::string salt;
  std::string stored_key;
  std::string server_key;
};

std::string HmacSha256(std::string_view key, std::string_view message);

}  // namespace freshet
