#include "backup/shadow_disk.h"

#include <algorithm>
#include <map>
#include <set>

namespace freshet::backup {
namespace {

constexpr uint64_t kPageSize = 4096;

// How a file differs from the real one.
struct Shadow {
  uint64_t size = 0;
  uint64_t real_size = 0;                 // As far as that still shows through.
  std::map<uint64_t, std::string> pages;  // Whole ones, by position.
};

class ShadowFile final : public File {
 public:
  ShadowFile(std::shared_ptr<File> real, std::shared_ptr<Shadow> shadow)
      : real_(std::move(real)), shadow_(std::move(shadow)) {}

  Result<size_t> Read(uint64_t position, std::span<char> into) override {
    const auto before = [&](uint64_t end) {
      return into.first(std::min<uint64_t>(into.size(), end - std::min(end, position)));
    };
    into = before(shadow_->size);
    const size_t shown = real_ ? TRY(real_->Read(position, before(shadow_->real_size))) : 0;
    std::ranges::fill(into.subspan(shown), '\0');
    for (auto page = shadow_->pages.lower_bound(position - position % kPageSize);
         page != shadow_->pages.end() && page->first < position + into.size(); ++page) {
      const uint64_t from = std::max(position, page->first);
      const std::span<char> rest = into.subspan(from - position);
      page->second.copy(rest.data(), rest.size(), from - page->first);
    }
    return into.size();
  }

  Status Write(uint64_t position, std::initializer_list<std::string_view> pieces) override {
    for (std::string_view bytes : pieces) {
      shadow_->size = std::max(shadow_->size, position + bytes.size());
      while (!bytes.empty()) {
        const uint64_t inside = position % kPageSize;
        const std::string_view part = bytes.substr(0, kPageSize - inside);
        std::string page(kPageSize, '\0');
        TRY(Read(position - inside, page));
        if (page.compare(inside, part.size(), part) != 0)
          shadow_->pages[position - inside] = page.replace(inside, part.size(), part);
        position += part.size();
        bytes.remove_prefix(part.size());
      }
    }
    return {};
  }

  Status Truncate(uint64_t size) override {
    shadow_->size = size;
    shadow_->real_size = std::min(shadow_->real_size, size);
    shadow_->pages.erase(shadow_->pages.lower_bound(size), shadow_->pages.end());
    if (const auto last = shadow_->pages.find(size - size % kPageSize);
        last != shadow_->pages.end())
      std::ranges::fill(std::span(last->second).subspan(size % kPageSize), '\0');
    return {};
  }

  Result<uint64_t> Size() override { return shadow_->size; }
  Status Sync() override { return {}; }

 private:
  std::shared_ptr<File> real_;  // May be null.
  std::shared_ptr<Shadow> shadow_;
};

class ShadowDisk final : public Disk {
 public:
  explicit ShadowDisk(Disk& real) : real_(real) {}

  Result<std::shared_ptr<File>> Open(const std::string& path, OpenMode mode) override {
    Result<std::shared_ptr<File>> real = IsRemoved(path)
                                             ? Fail(Errc::kFileMissing, "{} is missing", path)
                                             : real_.Open(path, OpenMode::kReadOnly);
    if (!real && (real.error().code != Errc::kFileMissing ||
                  (mode != OpenMode::kCreate && !shadows_.contains(path))))
      return real;
    if (!shadows_.contains(path)) {
      const uint64_t size = real ? TRY((*real)->Size()) : 0;
      shadows_[path] = std::make_shared<Shadow>(size, size);
    }
    return std::make_shared<ShadowFile>(real.value_or(nullptr), shadows_.at(path));
  }

  Result<std::vector<std::string>> List(const std::string& directory) override {
    const std::string prefix = directory + "/";
    std::set<std::string> names;
    for (const std::string& name : TRY(real_.List(directory))) {
      if (!IsRemoved(prefix + name)) names.insert(name);
    }
    for (auto next = shadows_.lower_bound(prefix);
         next != shadows_.end() && next->first.starts_with(prefix); ++next)
      names.insert(
          next->first.substr(0, next->first.find('/', prefix.size())).substr(prefix.size()));
    return std::vector(std::from_range, names);
  }

  Status Remove(const std::string& path) override {
    removed_.insert(path);
    shadows_.erase(path);
    // The character after the slash.
    shadows_.erase(shadows_.lower_bound(path + "/"), shadows_.lower_bound(path + "0"));
    return {};
  }

  Result<std::shared_ptr<File>> Lock(const std::string& path) override {
    return Open(path, OpenMode::kCreate);
  }
  // A folder is there while it has a file.
  Status CreateDirectories(const std::string& /*path*/) override { return {}; }
  Status SyncDirectory(const std::string& /*directory*/) override { return {}; }
  Status SyncEverything(const std::string& /*directory*/) override { return {}; }
  Result<DiskSpace> Space(const std::string& directory) override { return real_.Space(directory); }

 private:
  [[nodiscard]] bool IsRemoved(std::string path) const {
    for (; !removed_.contains(path); path.erase(path.rfind('/'))) {
      if (!path.contains('/')) return false;
    }
    return true;
  }

  Disk& real_;
  std::map<std::string, std::shared_ptr<Shadow>> shadows_;
  std::set<std::string> removed_;
};

}  // namespace

std::unique_ptr<Disk> NewShadowDisk(Disk& real) { return std::make_unique<ShadowDisk>(real); }

}  // namespace freshet::backup
