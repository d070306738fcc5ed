#include <ranges>

#include "load/input.h"
#include "load/json.h"
#include "sql/text/loose_names.h"

namespace freshet {
namespace {

std::optional<size_t> FindInput(std::span<const Field> inputs, std::string_view key) {
  const std::optional<size_t> input = FindLoosely(inputs, key);
  // A key such as "_op" is data, and must not delete its row.
  const bool is_operation = input && inputs[*input].name == kOperationColumn;
  return is_operation && key != kOperationColumn ? std::nullopt : input;
}

class SinkVisitor final : public JsonVisitor {
 public:
  SinkVisitor(RowSink& sink, std::span<const Field> inputs)
      : sink_(sink),
        by_path_(!sink.plan().options->json_paths.empty()),
        members_(inputs, FindInput),
        choice_(inputs) {}

  void BeginRow(int64_t line, std::string_view raw) override {
    sink_.BeginRow(line, raw);
    matched_ = false;
    choice_.Clear();
  }

  void Member(size_t index, std::string_view key, Kind kind, std::string_view text) override {
    const auto place = by_path_ ? MemberIndex::Match{index} : members_.Find(index, key);
    if (!place.field) return;
    matched_ = true;
    sink_.RejectUnless(choice_.Offer(*place.field, place.exact, [&] -> Status {
      if (kind == Kind::kString) return sink_.SetText(*place.field, text);
      if (kind == Kind::kOther) return sink_.SetJson(*place.field, text);
      sink_.Set(*place.field, {});
      return {};
    }));
  }

  void EndRow(std::optional<std::string> fault) override {
    if (fault) sink_.Reject(*std::move(fault));
    sink_.RejectUnless(choice_.Finish());
    if (!matched_)
      sink_.Reject(by_path_ ? "it has nothing at any of the jsonpaths"
                            : "none of its keys is a column's name");
    sink_.EndRow();
  }

 private:
  RowSink& sink_;
  bool by_path_;
  bool matched_ = false;
  MemberIndex members_;
  MemberChoice choice_;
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
  input->plan = TRY(LoadPlan::Make(context.table, options, inputs));
  return input;
}

}  // namespace freshet
