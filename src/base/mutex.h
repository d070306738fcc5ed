#pragma once

#include <mutex>
#include <shared_mutex>

// Locks whose use Clang checks. A member that a lock guards says so with GUARDED_BY, and a function
// or lambda that is called with the lock held says so with REQUIRES.
#ifdef __clang__
#define FRESHET_LOCKING(attribute) __attribute__((attribute))
#else
#define FRESHET_LOCKING(attribute)
#endif
#define GUARDED_BY(mutex) FRESHET_LOCKING(guarded_by(mutex))
#define REQUIRES(...) FRESHET_LOCKING(requires_capability(__VA_ARGS__))
#define REQUIRES_SHARED(...) FRESHET_LOCKING(requires_shared_capability(__VA_ARGS__))
#define EXCLUDES(...) FRESHET_LOCKING(locks_excluded(__VA_ARGS__))
#define UNCHECKED_LOCKING FRESHET_LOCKING(no_thread_safety_analysis)

namespace freshet {

class FRESHET_LOCKING(capability("mutex")) Mutex : public std::mutex {
 public:
  // For a callback that is called under the lock, by code that Clang cannot follow.
  void AssumeHeld() const FRESHET_LOCKING(assert_capability(this)) {}
};

class FRESHET_LOCKING(capability("mutex")) SharedMutex : public std::shared_mutex {
 public:
  void AssumeHeld() const FRESHET_LOCKING(assert_capability(this)) {}
};

// Holds a Mutex. Both kinds of condition variable can wait with it.
class FRESHET_LOCKING(scoped_lockable) MutexLock : public std::unique_lock<std::mutex> {
 public:
  explicit MutexLock(Mutex& mutex) FRESHET_LOCKING(acquire_capability(mutex))
      : unique_lock(mutex) {}
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() FRESHET_LOCKING(release_capability()) = default;

  void Unlock() FRESHET_LOCKING(release_capability()) { unlock(); }
  void Relock() FRESHET_LOCKING(acquire_capability()) { lock(); }
};

class FRESHET_LOCKING(scoped_lockable) WriteLock {
 public:
  explicit WriteLock(SharedMutex& mutex) FRESHET_LOCKING(acquire_capability(mutex))
      : lock_(mutex) {}
  ~WriteLock() FRESHET_LOCKING(release_capability()) = default;

 private:
  std::lock_guard<std::shared_mutex> lock_;
};

class FRESHET_LOCKING(scoped_lockable) ReadLock {
 public:
  explicit ReadLock(SharedMutex& mutex) FRESHET_LOCKING(acquire_shared_capability(mutex))
      : lock_(mutex) {}
  ~ReadLock() FRESHET_LOCKING(release_capability()) = default;

 private:
  const std::shared_lock<std::shared_mutex> lock_;
};

}  // namespace freshet
