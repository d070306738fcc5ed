#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/result.h"
#include "format/types.h"

namespace arrow::io {
class RandomAccessFile;
}

namespace freshet {

// The most that is read whole from a remote store or a catalog.
constexpr size_t kMaxMetadataBytes = 64 << 20;

// How far a remote store is trusted. The defaults are for one that a user has named.
struct StoreAccess {
  // For one that the operator has configured.
  static StoreAccess Operator() { return {.by_operator = true}; }

  // Only then may it get the process's own AWS keys, redirect a request to anything but WebHDFS, or
  // list any number of files.
  bool by_operator = false;
  size_t max_whole_file_bytes = kMaxMetadataBytes;
};

// The files of a local disk, of S3 or of HDFS, named by their whole URIs. What a call has written
// is durable when it returns, and folders are made as they are needed. Thread-safe.
//
// A failure that may pass is kIo. One that needs other settings is kInvalidConfig.
class FileStore {
 public:
  struct Entry {
    std::string name;  // Below the folder that was listed.
    int64_t bytes = 0;
    Timestamp modified;
  };
  enum class Depth : uint8_t { kFolder, kTree };

  // A file that is being written. Unless it is finished, part of it may be left.
  class Upload {
   public:
    virtual ~Upload() = default;
    virtual Status Write(std::string_view bytes) = 0;
    virtual Status Finish() = 0;
  };

  // The store that has `uri`. It reads nothing yet. Its calls fail once it is stopped.
  static Result<std::shared_ptr<FileStore>> For(const std::string& uri, const Properties& settings,
                                                std::stop_token stop, StoreAccess access = {});

  virtual ~FileStore() = default;

  // None if there is no such file.
  virtual Result<std::optional<std::string>> Find(const std::string& uri) = 0;
  // The same, but a missing file is kFileMissing.
  Result<std::string> Read(const std::string& uri);
  // The store outlives what these two return.
  virtual Result<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const std::string& uri,
                                                                    int64_t bytes) = 0;
  virtual Result<std::unique_ptr<Upload>> Create(const std::string& uri) = 0;
  // Readers see the file that was there, or all of this one.
  virtual Status Put(const std::string& uri, std::string_view bytes) = 0;
  // Whether it made the file. Of calls for one name with different bytes, only one ever does.
  virtual Result<bool> PutIfAbsent(const std::string& uri, std::string_view bytes) = 0;
  // It has nothing to do if only `to` exists.
  virtual Status Move(const std::string& from, const std::string& to) = 0;
  // A missing file is no error.
  virtual Status Remove(const std::string& uri) = 0;
  // The files whose names come after `after`, in no order. A missing folder has none.
  virtual Result<std::vector<Entry>> List(const std::string& folder, Depth depth,
                                          const std::string& after) = 0;
};

// A URI is its scheme, its authority and its path. A local path has only the last.
struct UriParts {
  explicit UriParts(std::string_view uri);

  std::string scheme;
  std::string authority;
  std::string path;
};

inline std::string BaseName(std::string_view uri) {
  return std::string(uri.substr(uri.rfind('/') + 1));
}
// Every file that Freshet names, and that must be referred to in order to stay, has this in its
// name.
constexpr std::string_view kOwnMark = "freshet-";

// For the stores themselves.
std::shared_ptr<FileStore> NewLocalStore();
Result<std::shared_ptr<FileStore>> NewS3Store(const Properties& settings, std::stop_token stop,
                                              StoreAccess access);
Result<std::shared_ptr<FileStore>> NewHdfsStore(const UriParts& root, const Properties& settings,
                                                std::stop_token stop, StoreAccess access);
// A hidden name beside `path`, to write under first.
std::string TemporaryBeside(const std::string& path);

// Each engine spells a store's settings in its own way. This finds one by any of `names`, which are
// in lower case and without punctuation or a prefix such as "fs.s3a.". Empty if there is none.
std::string FindSetting(const Properties& settings, std::initializer_list<std::string_view> names);

}  // namespace freshet
