#include "cdc/secrets.h"

#include <fmt/ranges.h>
#include <yaml-cpp/yaml.h>

#include <boost/algorithm/string.hpp>
#include <ranges>

#include "catalog/withheld_secret.h"

namespace freshet::cdc {
namespace {

bool HasAnyOf(const std::string& key, std::initializer_list<const char*> words) {
  return std::ranges::any_of(words, [&](const char* word) { return boost::icontains(key, word); });
}

// A variable in free text is taken for a secret too, such as the salt of a hash in a projection.
// Other variables give addresses, names and numbers, without which the file would not be valid.
bool HoldsSecret(const std::string& key, const std::string& value, bool has_variable) {
  if (value.empty()) return false;
  return HasPrivateKey(value) ||
         HasAnyOf(key, {"password", "secret", "token", "credential", "jaas", "keystore.key"}) ||
         (has_variable && HasAnyOf(key, {"projection", "filter", "custom-header"}));
}

// `marked` has the same keys as `options`, but other values for the variables. Keys that have no
// effect are removed, as their names are not known and so cannot tell what they hold.
Status Redact(Options& options, const Options& marked, std::string_view kind) {
  Options checked = options;
  std::vector<std::string> notices;
  TRY(checked.Check(kind, notices));
  std::erase_if(options.entries, [&](const auto& entry) {
    return !checked.Has(boost::to_lower_copy(entry.first, std::locale::classic()));
  });
  for (auto& [key, entry] : options.entries) {
    if (HoldsSecret(key, entry.text, entry.text != marked.Text(key))) entry.text = kWithheldSecret;
  }
  return {};
}

// Writes a pipeline's file in YAML's flow style. Each key stays on its line, which errors name.
class FileWriter {
 public:
  static std::string Write(const Sections& file) {
    std::multimap<int, std::pair<std::string, std::span<const Options>>> sections;
    const auto add = [&](const char* name, std::span<const Options> parts) {
      if (!parts.empty()) sections.emplace(parts.front().line, std::pair(name, parts));
    };
    add("source", {&file.source, 1});
    add("sink", {&file.sink, 1});
    add("pipeline", {&file.pipeline, 1});
    add("route", file.routes);
    add("transform", file.transforms);
    FileWriter writer;
    for (const auto& [name, parts] : sections | std::views::values) {
      const bool list = name == "route" || name == "transform";
      writer.AddKey(name, list ? 0 : parts.front().line);
      writer.text_ += list ? "[" : "";
      for (const Options& options : parts) writer.AddOptions(options);
      writer.text_ += list ? "], " : "";
    }
    return "{" + writer.text_ + "}\n";
  }

 private:
  static std::string Quoted(const std::string& text) {
    YAML::Emitter out;
    out << YAML::DoubleQuoted << text;
    return out.c_str();
  }

  void AddKey(const std::string& key, int line) {
    for (; line_ < line; ++line_) text_ += "\n";
    text_ += Quoted(key) + ": ";
  }

  void AddOptions(const Options& options) {
    std::multimap<int, std::string> keys;
    for (const auto& [key, entry] : options.entries) keys.emplace(entry.line, key);
    text_ += "{";
    for (const auto& [line, key] : keys) {
      AddKey(key, line);
      text_ += Quoted(boost::replace_all_copy(options.Text(key), "${", "$${")) + ", ";
    }
    text_ += "}, ";
  }

  std::string text_;
  int line_ = 1;
};

Result<Definition> WithoutSecrets(Definition definition) {
  const Spec spec = TRY(definition.Parse());
  Sections file = TRY(Sections::Parse(
      definition.file, [&](const std::string& name) { return definition.variables.at(name); }));
  const Sections marked = TRY(Sections::Parse(definition.file, [&](const std::string& name) {
    return std::string(definition.variables.at(name).empty() ? "?" : "");
  }));
  TRY(Redact(file.source, marked.source, spec.source.Text("type")));
  TRY(Redact(file.sink, marked.sink, spec.sink.Text("type")));
  TRY(Redact(file.pipeline, marked.pipeline, "pipeline"));
  for (const auto& [rule, other] : std::views::zip(file.transforms, marked.transforms))
    TRY(Redact(rule, other, "transform"));
  definition.file = FileWriter::Write(file);
  definition.variables.clear();
  // A restored server would not start with a file that it cannot read.
  TRY(definition.Parse());
  return definition;
}

}  // namespace

Status WithholdSecrets(MetaStore::Entries& entries) {
  for (auto& [key, stored] : entries) {
    if (!key.starts_with(kDefinitionKeyPrefix)) continue;
    const Result<Definition> definition = Definition::Decode(stored).and_then(WithoutSecrets);
    if (!definition)
      return Fail(definition.error().code, "cannot back up {}: {}", key,
                  definition.error().message);
    stored = definition->Encode();
  }
  return {};
}

Result<std::vector<std::string>> ListMissingSecrets(const MetaStore::Entries& entries) {
  std::vector<std::string> lines;
  for (const auto& [key, stored] : entries) {
    if (!key.starts_with(kDefinitionKeyPrefix)) continue;
    const Definition definition = TRY(Definition::Decode(stored));
    if (const Status given = CheckSecretsGiven(definition.name, TRY(definition.Parse())); !given)
      lines.push_back(given.error().message);
  }
  return lines;
}

Status CheckSecretsGiven(const std::string& name, const Spec& spec) {
  std::vector<std::string> missing;
  const auto search = [&](std::string_view section, const Options& options) {
    for (const auto& [key, entry] : options.entries) {
      // Only the command line logs in with those.
      if (entry.text == kWithheldSecret && !key.starts_with("properties.client.security."))
        missing.push_back(fmt::format("the {}'s '{}' (line {})", section, key, entry.line));
    }
  };
  search("source", spec.source);
  search("sink", spec.sink);
  for (const Spec::Transform& rule : spec.transforms) search("transform", rule.options);
  if (missing.empty()) return {};
  return Fail(Errc::kInvalidConfig,
              "pipeline {:?} was restored without {}; run `freshet pipeline submit` with its file, "
              "and it goes on from its position",
              name, fmt::join(missing, " and "));
}

}  // namespace freshet::cdc
