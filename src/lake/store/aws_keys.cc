#include "lake/store/aws_keys.h"

#include <aws/core/Aws.h>
#include <aws/core/auth/AWSCredentialsProviderChain.h>

#include <chrono>
#include <optional>

#include "base/mutex.h"

namespace freshet {
namespace {

class AwsChain {
 public:
  AwsChain() {
    // The rest of the program goes on using both libraries.
    options_.httpOptions.initAndCleanupCurl = false;
    options_.cryptoOptions.initAndCleanupOpenSSL = false;
    Aws::InitAPI(options_);
    chain_.emplace();
  }
  AwsChain(const AwsChain&) = delete;
  AwsChain& operator=(const AwsChain&) = delete;
  ~AwsChain() {
    chain_.reset();
    Aws::ShutdownAPI(options_);
  }

  AwsKeys Get(bool renew) {
    // Outside AWS, a search that finds nothing takes seconds.
    constexpr std::chrono::seconds kSearchPause(30);
    const MutexLock lock(mutex_);
    const auto now = std::chrono::steady_clock::now();
    if (now < next_search_) return {};
    if (renew && now >= next_renewal_) {
      chain_.emplace();
      next_renewal_ = now + kSearchPause;
    }
    const Aws::Auth::AWSCredentials found = chain_->GetAWSCredentials();
    had_keys_ = had_keys_ || !found.IsEmpty();
    if (!had_keys_) next_search_ = std::chrono::steady_clock::now() + kSearchPause;
    return {found.GetAWSAccessKeyId(), found.GetAWSSecretKey(), found.GetSessionToken()};
  }

 private:
  Aws::SDKOptions options_;
  Mutex mutex_;
  std::optional<Aws::Auth::DefaultAWSCredentialsProviderChain> chain_ GUARDED_BY(mutex_);
  bool had_keys_ GUARDED_BY(mutex_) = false;
  std::chrono::steady_clock::time_point next_search_ GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point next_renewal_ GUARDED_BY(mutex_);
};

AwsChain& SharedAwsChain() {
  static AwsChain chain;
  return chain;
}

}  // namespace

AwsKeys OwnAwsKeys() { return SharedAwsChain().Get(false); }
AwsKeys RenewOwnAwsKeys() { return SharedAwsChain().Get(true); }

}  // namespace freshet
