#pragma once

#include <functional>

#include "lake/tiering/job.h"

// A Coordinator's calls as messages, for a worker in another process.
namespace freshet {

struct TierMessage {
  std::string json;
  std::string data;
};

enum class TierUrgency : uint8_t {
  kMayWait,
  kAtOnce,  // It renews a lease, and waits for no disk.
};

// `send` is thread-safe, and brings back what AnswerWorker() has said. The coordinator's Take()
// does not wait for a job, so its caller must pause before it asks again.
using TierSender = std::function<Result<TierMessage>(const TierMessage&, TierUrgency)>;
std::unique_ptr<Coordinator> NewRemoteCoordinator(TierSender send);

TierMessage AnswerWorker(Coordinator& coordinator, const TierMessage& request, TierUrgency urgency);

}  // namespace freshet
