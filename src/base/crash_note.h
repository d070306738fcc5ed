#pragma once

#include <array>
#include <cstdint>
#include <string>

// Tells the next start of the server which background job made this one crash.
namespace freshet {

// What a crash leaves on the disk. It is all zeros until then.
struct CrashNote {
  static constexpr uint32_t kVersion = 1;

  uint32_t version = 0;
  int32_t signal = 0;
  int64_t millis = 0;           // Since 1970.
  std::array<char, 240> job{};  // It ends with a zero.
};

// While it exists, a crash of the thread that made it is the fault of the named job. Scopes nest.
class JobScope {
 public:
  // An empty name is no job.
  explicit JobScope(std::string job);
  JobScope(const JobScope&) = delete;
  JobScope& operator=(const JobScope&) = delete;
  ~JobScope();

  // The calling thread's job, to be handed to another thread that does some of its work.
  static std::string Current();

 private:
  const std::string job_;
  const char* const outer_;
};

// From now on, a fatal signal that a job's thread causes writes a CrashNote to the start of this
// file before the process ends. A signal from another process, such as a kill, writes none. A
// descriptor of -1 stops the notes.
void WriteCrashNotesTo(int descriptor);

}  // namespace freshet
