#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"

namespace freshet {

// Fluss's number for an error. Clients retry some numbers for ever, so only faults that can pass
// are given those.
int32_t FlussErrorCode(Errc code);

// The message as valid UTF-8 of a bounded length, whatever input it quotes.
std::string FlussErrorMessage(const Error& error);

// Fills in the two error fields that Fluss's replies share.
void SetError(auto& message, const Error& error) {
  message.set_error_code(FlussErrorCode(error.code));
  message.set_error_message(FlussErrorMessage(error));
}

}  // namespace freshet
