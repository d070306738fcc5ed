#include "base/scram.h"

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <vector>

#include "base/random.h"
#include "base/units.h"

namespace freshet {
namespace {

constexpr std::string_view kMechanism = "SCRAM-SHA-256";
// RFC 7677's least, and the default of PostgreSQL and Kafka.
constexpr int kIterations = 4096;
constexpr int kMaxIterations = 1'000'000;

const unsigned char* Octets(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.begin());
}
unsigned char* OctetsToFill(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

std::string ToBase64(std::string_view bytes) {
  std::string text(bytes.size() * 2 + 4, '\0');
  text.resize(EVP_EncodeBlock(OctetsToFill(text), Octets(bytes), static_cast<int>(bytes.size())));
  return text;
}

// Empty if the text is not base64.
std::string FromBase64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size =
      EVP_DecodeBlock(OctetsToFill(bytes), Octets(text), static_cast<int>(text.size()));
  // OpenSSL counts a byte for each sign of padding.
  bytes.resize(std::max<int64_t>(size - std::ranges::count(text, '='), 0));
  return bytes;
}

ScramVerifier Derive(std::string_view password, std::string salt, int iterations) {
  std::string salted(SHA256_DIGEST_LENGTH, '\0');
  PKCS5_PBKDF2_HMAC(password.begin(), static_cast<int>(password.size()), Octets(salt),
                    static_cast<int>(salt.size()), iterations, EVP_sha256(), SHA256_DIGEST_LENGTH,
                    OctetsToFill(salted));
  const std::string client_key = HmacSha256(salted, "Client Key");
  std::string stored_key(SHA256_DIGEST_LENGTH, '\0');
  SHA256(Octets(client_key), client_key.size(), OctetsToFill(stored_key));
  return {iterations, std::move(salt), std::move(stored_key), HmacSha256(salted, "Server Key")};
}

}  // namespace

std::string HmacSha256(std::string_view key, std::string_view message) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  HMAC(EVP_sha256(), key.begin(), static_cast<int>(key.size()), Octets(message), message.size(),
       OctetsToFill(digest), nullptr);
  return digest;
}

ScramVerifier ScramVerifier::Of(std::string_view password) {
  return Derive(password, RandomHex(), kIterations);
}

std::optional<ScramVerifier> ScramVerifier::Parse(std::string_view text) {
  std::vector<std::string> parts;
  boost::split(parts, text, boost::is_any_of("$:"));
  if (parts.size() != 5) return std::nullopt;
  const Result<int64_t> iterations = ParseInteger(parts[1], 1, kMaxIterations);
  ScramVerifier verifier{static_cast<int>(iterations.value_or(0)), FromBase64(parts[2]),
                         FromBase64(parts[3]), FromBase64(parts[4])};
  if (!iterations || verifier.salt.empty() || verifier.stored_key.size() != SHA256_DIGEST_LENGTH ||
      verifier.server_key.size() != SHA256_DIGEST_LENGTH || verifier.Format() != text)
    return std::nullopt;
  return verifier;
}

std::string ScramVerifier::Format() const {
  return fmt::format("{}${}:{}${}:{}", kMechanism, iterations, ToBase64(salt), ToBase64(stored_key),
                     ToBase64(server_key));
}

bool ScramVerifier::Matches(std::string_view password) const {
  const std::string derived = Derive(password, salt, iterations).stored_key;
  // HMAC pads its key with zeros, so "abc" and "abc\0" derive the same keys.
  return !password.ends_with('\0') && derived.size() == stored_key.size() &&
         CRYPTO_memcmp(derived.data(), stored_key.data(), derived.size()) == 0;
}

}  // namespace freshet
