#pragma once

#include <csignal>
#include <cstdint>

// What the operating system allows this process.
namespace freshet {

// The machine's memory, or its container's limit if that is lower.
uint64_t UsableMemory();
// The memory that it holds now.
uint64_t ResidentMemory();

// Raises the limit on open files as far as it goes, and returns it.
uint64_t RaiseOpenFileLimit();

// Gives every thread the priority of the calling one, if the system allows a rise.
void RestorePriorities();

// Call it before there are other threads. They inherit the mask, so SIGTERM and Ctrl-C arrive only
// where they are waited for. It also has SIGPIPE ignored, which sendfile() and TLS would raise.
sigset_t BlockStopSignals();

}  // namespace freshet
