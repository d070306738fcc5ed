#include "cli/load_files.h"

#include <boost/uuid/name_generator_sha1.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <ranges>

namespace freshet {
namespace {

// A file is read twice, so a pipe is first copied to a file that has no name.
Status CopyPipe(LoadFile& file) {
  FILE* copy = std::tmpfile();
  if (!copy) return Fail(Errc::kIo, "{}: cannot make a temporary file for it", file.name);
  file.copy.reset(copy, [](FILE* own) { std::ignore = std::fclose(own); });
  std::ifstream pipe;
  if (file.name != "-") pipe.open(file.name, std::ios::binary);
  std::istream& input = file.name == "-" ? std::cin : pipe;
  std::vector<char> block(1 << 20);
  while (input.read(block.data(), std::ssize(block)).gcount() > 0)
    std::ignore = std::fwrite(block.data(), 1, input.gcount(), copy);
  file.path = fmt::format("/proc/self/fd/{}", fileno(copy));
  if (input.eof() && std::fflush(copy) == 0 && std::ferror(copy) == 0) return {};
  return Fail(Errc::kIo, "{}: cannot copy it to a temporary file", file.name);
}

// The data files of Delta, Hudi, Iceberg and Paimon include rows that were replaced or deleted.
bool IsOfLakeTable(const std::filesystem::path& path) {
  const std::string name = path.filename();
  return name == "_delta_log" || name == ".hoodie" || name.ends_with(".metadata.json") ||
         name.starts_with("manifest-list-");
}

Result<std::vector<std::filesystem::path>> FilesBelow(const std::string& folder) try {
  std::vector<std::filesystem::path> paths;
  for (std::filesystem::recursive_directory_iterator
           entry(folder, std::filesystem::directory_options::follow_directory_symlink),
       end;
       entry != end; ++entry) {
    if (IsOfLakeTable(entry->path()))
      return Fail(Errc::kUnsupported,
                  "{}: {} shows it to be a lake table, whose files hold deleted rows too; export "
                  "its rows first",
                  folder, entry->path().string());
    const std::string name = entry->path().filename();
    if (name.starts_with('.') || (name.starts_with('_') && !name.contains('='))) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory()) {
      paths.push_back(entry->path());
    }
  }
  if (paths.empty()) return Fail(Errc::kFileMissing, "{}: the folder has no files", folder);
  std::ranges::sort(paths);
  return paths;
} catch (const std::filesystem::filesystem_error& error) {
  return Fail(Errc::kIo, "{}: cannot list it: {}", folder, error.code().message());
}

}  // namespace

Result<std::vector<LoadFile>> FindLoadFiles(std::span<const std::string> arguments) {
  std::vector<LoadFile> files;
  for (const auto& [i, name] : std::views::enumerate(arguments)) {
    const std::string path = name == "-" ? "/dev/stdin" : name;
    const std::string number = arguments.size() > 1 ? fmt::format("-{}", i + 1) : "";
    std::error_code error;
    const auto status = std::filesystem::status(path, error);
    if (status.type() == std::filesystem::file_type::not_found)
      return Fail(Errc::kFileMissing, "{}: there is no such file", name);
    if (error) return Fail(Errc::kFileMissing, "{}: cannot open it: {}", name, error.message());
    if (!std::filesystem::is_directory(status)) {
      files.push_back({name, path, number});
      if (!std::filesystem::is_regular_file(status)) TRY(CopyPipe(files.back()));
      continue;
    }
    const boost::uuids::name_generator_sha1 digest(boost::uuids::ns::url());
    for (const std::filesystem::path& below : TRY(FilesBelow(name))) {
      const std::string own = below.lexically_relative(name);
      files.push_back({below, below, number + "-" + boost::uuids::to_string(digest(own)), true});
    }
  }
  return files;
}

}  // namespace freshet
