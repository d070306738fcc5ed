#include <ranges>

#include "load/input.h"
#include "load/json.h"

namespace freshet {
namespace {

class SinkVisitor final : public JsonVisitor {
 public:
  SinkVisitor(RowSink& sink, std::span<const Field> inputs)
      : sink_(sink), inputs_(inputs), by_path_(!sink.plan().options->json_paths.empty()) {}

  void BeginRow(int64_t line, std::string_view raw) override {
    sink_.BeginRow(line, raw);
    matched_ = false;
  }

  void Member(size_t index, std::string_view key, Kind kind, std::string_view text) override {
    const std::optional<size_t> input = by_path_ ? index : Find(index, key);
    if (!input) return;
    matched_ = true;
    if (kind == Kind::kNull) sink_.Set(*input, {});
    if (kind == Kind::kString) sink_.SetText(*input, text);
    if (kind == Kind::kOther) sink_.SetJson(*input, text);
  }

  void EndRow(std::optional<std::string> fault) override {
    if (fault) sink_.Reject(*std::move(fault));
    if (!matched_)
      sink_.Reject(by_path_ ? "it has nothing at any of the jsonpaths"
                            : "none of its keys is a column's name");
    sink_.EndRow();
  }

 private:
  using Match = std::pair<const std::string, std::optional<size_t>>;
  static constexpr size_t kMaxKeys = 20'000;

  // Most rows have their keys in the order of the row before.
  std::optional<size_t> Find(size_t index, std::string_view key) {
    if (index < last_.size() && last_[index]->first == key) return last_[index]->second;
    auto known = matches_.find(key);
    if (known == matches_.end() && matches_.size() == kMaxKeys) return FindLoosely(inputs_, key);
    if (known == matches_.end()) known = matches_.emplace(key, FindLoosely(inputs_, key)).first;
    if (index == last_.size() && index < kMaxKeys) last_.emplace_back();
    if (index < last_.size()) last_[index] = &*known;
    return known->second;
  }

  RowSink& sink_;
  std::span<const Field> inputs_;
  bool by_path_;
  bool matched_ = false;
  std::map<std::string, std::optional<size_t>, std::less<>> matches_;
  std::vector<const Match*> last_;
};

class JsonInput final : public Input {
 public:
  JsonInput(const Context& context, ByteSource bytes, std::vector<Field> inputs)
      : documents_({std::move(bytes), context.max_record_bytes}, context.options.json_by_line),
        inputs_(std::move(inputs)) {}

  Result<Block> Next(size_t bytes) override {
    return [this, block = TRY(documents_.Next(bytes))](RowSink& sink) {
      SinkVisitor visitor(sink, inputs_);
      return block.Visit(plan.options->json_root, plan.options->json_paths, visitor);
    };
  }
  [[nodiscard]] bool done() const override { return documents_.done(); }

 private:
  JsonDocuments documents_;
  std::vector<Field> inputs_;
};

}  // namespace

Result<std::unique_ptr<Input>> OpenJson(const Input::Context& context, ByteSource bytes) {
  const LoadOptions& options = context.options;
  std::vector<Field> inputs = LoadPlan::ExpectedInputs(*context.table->info, options);
  if (options.json_paths.size() > inputs.size())
    return Fail(Errc::kInvalidConfig, "there are {} jsonpaths for {} columns",
                options.json_paths.size(), inputs.size());
  if (!options.json_paths.empty()) inputs.resize(options.json_paths.size());
  auto input = std::make_unique<JsonInput>(context, std::move(bytes), inputs);
  input->plan = TRY(LoadPlan::Make(context.table, options, std::move(inputs)));
  return input;
}

}  // namespace freshet
