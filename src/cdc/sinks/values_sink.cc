// Prints changes, in the form of Flink CDC's sink of that name.

#include "cdc/sinks/sink.h"
#include "sql/text/value_texts.h"

namespace freshet::cdc {
namespace {

// Text stays on its line, and sends the terminal no commands.
std::string Printable(const std::string& text) {
  const auto is_control = [](uint8_t before, uint8_t byte) {
    return byte < ' ' || byte == 0x7F || (before == 0xC2 && byte < 0xA0);
  };
  const std::string padded = ' ' + text;
  const bool plain = std::ranges::adjacent_find(padded, is_control) == padded.end();
  return plain ? text : fmt::format("{:?}", text);
}

Result<std::string> TextOf(const Destination& to, std::span<const Value> row) {
  std::vector<std::string> texts;
  for (const auto& [column, value] : std::views::zip(to.columns, row)) {
    std::string text;
    if (value.null || column.type.nested()) {
      TRY(AppendJson(column.type, value, {}, text));
    } else {
      AppendText(column.type, value, {.iso_times = true}, text);
    }
    texts.push_back(Printable(text));
  }
  return fmt::format("[{}]", fmt::join(texts, ", "));
}

class Values final : public Sink {
 public:
  explicit Values(SinkContext context)
      : context_(std::move(context)), prints_(context_.spec.sink.Flag("print.enabled", true)) {}

  Status Apply(const TableName& name, const std::optional<Layout>& before, const Layout& after,
               const Properties& /*options*/) override {
    if (before && context_.spec.sink.Flag("error.on.schema.change", false))
      return Fail(Errc::kUnsupported, "error.on.schema.change is set");
    const auto columns = after.columns | std::views::transform([](const Field& column) {
                           return fmt::format("`{}` {}", column.name, ToString(column.type));
                         });
    return PrintEvent(before ? "AlterTable" : "CreateTable", name,
                      fmt::format(", schema=columns={{{}}}, primaryKeys={}",
                                  fmt::join(columns, ","), fmt::join(after.key, ";")));
  }

  Status Drop(const TableName& name) override { return PrintEvent("DropTable", name, ""); }

  Result<DestinationPtr> Open(const TableName& name, const Layout& layout) override {
    return std::make_shared<Destination>(name, layout);
  }

  std::unique_ptr<SinkTransaction> Begin(job::Allowance& /*allowance*/) override {
    return std::make_unique<Printing>(*this);
  }

 private:
  class Printing final : public SinkTransaction {
   public:
    explicit Printing(Values& sink) : sink_(sink) {}

    Status Write(size_t writer, std::span<const Outgoing> changes) override {
      if (!sink_.prints_) return {};
      std::string lines;
      for (const auto& [to, change] : changes) {
        if (sink_.context_.spec.parallelism > 1) lines += fmt::format("{}> ", writer + 1);
        lines +=
            fmt::format("DataChangeEvent{{tableId={}, before={}, after={}, op={}, meta=()}}\n",
                        Printable(format_as(to->name)), TRY(TextOf(*to, change.before)),
                        TRY(TextOf(*to, change.after)),
                        std::array{"INSERT", "UPDATE", "DELETE"}[std::to_underlying(change.op)]);
      }
      return sink_.context_.print(lines);
    }
    Status Truncate(const Destination& to) override {
      return sink_.PrintEvent("TruncateTable", to.name, "");
    }
    Status Commit(std::vector<Marker> markers) override {
      return CommitMarkers(sink_.context_, std::move(markers));
    }

   private:
    Values& sink_;
  };

  Status PrintEvent(std::string_view kind, const TableName& name, std::string_view more) {
    if (!prints_) return {};
    return context_.print(Printable(fmt::format("{}Event{{tableId={}{}}}", kind, name, more)) +
                          "\n");
  }

  const SinkContext context_;
  const bool prints_;
};

}  // namespace

std::unique_ptr<Sink> NewValuesSink(const SinkContext& context) {
  return std::make_unique<Values>(context);
}

}  // namespace freshet::cdc
