#include "lake/progress.h"

#include "lake/json.h"

namespace freshet {
namespace {

constexpr int kVersion = 1;

}  // namespace

std::string Encode(const Progress& progress) {
  return Json{{"version", kVersion},
              {"owner", progress.owner},
              {"schema", progress.schema},
              {"ends", progress.ends}}
      .dump();
}

Result<Progress> DecodeProgress(std::string_view text) {
  return Guarded([&]() -> Result<Progress> {
    const Json json = Json::parse(text);
    TRY(CheckFormatVersion("a lake table's progress", json.at("version"), kVersion));
    return Progress{json.at("owner"), json.at("schema"),
                    json.at("ends").get<decltype(Progress::ends)>()};
  });
}

}  // namespace freshet
