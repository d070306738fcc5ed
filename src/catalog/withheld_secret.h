#pragma once

#include <string_view>

namespace freshet {

// What a backup has in place of each password or key of a store, a registry or a pipeline. Whatever
// finds it as the value of an option must ask the user for the secret, and not connect.
constexpr std::string_view kWithheldSecret = "withheld: not in the backup";

// Whether the text holds a private key in PEM, whichever option it was given in.
inline bool HasPrivateKey(std::string_view text) { return text.contains("PRIVATE KEY-----"); }

}  // namespace freshet
