#pragma once

#include <string_view>

#include "base/result.h"

// The commands' signals and output.
namespace freshet {

// Has Ctrl-C stop the request that is under way, in place of the program.
void CatchInterrupts();
// The same for SIGTERM.
void CatchTermination();
// Whether it was pressed since the last TakeInterrupt().
bool IsInterrupted();
bool TakeInterrupt();

// Writes to standard output at once.
Status Print(std::string_view bytes);

}  // namespace freshet
