#include "cli/terminal.h"

#include <atomic>
#include <csignal>
#include <cstdio>

namespace freshet {
namespace {

std::atomic<bool> interrupted = false;

void Catch(int signal) {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  sigaction(signal, &action, nullptr);
}

}  // namespace

void CatchInterrupts() { Catch(SIGINT); }
void CatchTermination() { Catch(SIGTERM); }

bool IsInterrupted() { return interrupted; }
bool TakeInterrupt() { return interrupted.exchange(false); }

Status Print(std::string_view bytes) {
  if (std::fwrite(bytes.begin(), 1, bytes.size(), stdout) == bytes.size() &&
      std::fflush(stdout) == 0)
    return {};
  return Fail(Errc::kIo, "cannot write the output: {}", std::generic_category().message(errno));
}

}  // namespace freshet
