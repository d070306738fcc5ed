#include "sql/duck/result_writer.h"

#include <duckdb/common/arrow/arrow_converter.hpp>
#include <duckdb/common/vector_operations/vector_operations.hpp>
#include <duckdb/function/table/arrow/arrow_duck_schema.hpp>
#include <ranges>

#include "sql/arrow_stream.h"
#include "sql/json_text.h"
#include "sql/text/csv_texts.h"

namespace freshet {
namespace {

using duckdb::DataChunk;
using duckdb::LogicalType;
using Id = duckdb::LogicalTypeId;

// A chunk's values as DuckDB spells them.
class Texts {
 public:
  Texts(duckdb::ClientContext& context, DataChunk& chunk) {
    texts_.Initialize(context,
                      duckdb::vector<LogicalType>(chunk.ColumnCount(), LogicalType::VARCHAR));
    texts_.SetCardinality(chunk);
    for (size_t i = 0; i < chunk.ColumnCount(); ++i)
      duckdb::VectorOperations::Cast(context, chunk.data[i], texts_.data[i], chunk.size());
    texts_.Flatten();
  }

  std::optional<std::string_view> At(size_t column, size_t row) {
    if (duckdb::FlatVector::IsNull(texts_.data[column], row)) return std::nullopt;
    const duckdb::string_t& text =
        duckdb::FlatVector::GetData<duckdb::string_t>(texts_.data[column])[row];
    return std::string_view(text.GetData(), text.GetSize());
  }

 private:
  DataChunk texts_;
};

// DuckDB leaves the zero off a decimal that has no digits before the point.
void AppendNumber(std::string_view text, std::string& out) {
  if (text.starts_with('.') || text.starts_with("-.")) {
    out.append(text.starts_with('-') ? "-0" : "0");
    text.remove_prefix(text.find('.'));
  }
  out += text;
}

void AppendJsonKey(std::string_view name, std::string& out) {
  AppendJsonString(name, out);
  out += ':';
}

void AppendJsonScalar(const LogicalType& type, std::optional<std::string_view> text,
                      std::string& out) {
  if (!text) {
    out += "null";
  } else if (type.id() == Id::BOOLEAN || (type.IsNumeric() && text->back() <= '9')) {
    // JSON has no numbers for "nan" and "inf".
    AppendNumber(*text, out);
  } else {
    AppendJsonString(*text, out);
  }
}

void AppendJsonValue(const duckdb::Value& value, std::string& out) {
  const LogicalType& type = value.type();
  const bool list = type.id() == Id::LIST || type.id() == Id::ARRAY;
  if (value.IsNull() || (!list && type.id() != Id::MAP && type.id() != Id::STRUCT)) {
    AppendJsonScalar(
        type, value.IsNull() ? std::nullopt : std::optional<std::string>(value.ToString()), out);
    return;
  }
  const auto children = [&]() -> const duckdb::vector<duckdb::Value>& {
    if (type.id() == Id::STRUCT) return duckdb::StructValue::GetChildren(value);
    return type.id() == Id::ARRAY ? duckdb::ArrayValue::GetChildren(value)
                                  : duckdb::ListValue::GetChildren(value);
  };
  const bool array = list || (type.id() == Id::STRUCT && duckdb::StructType::IsUnnamed(type));
  out += array ? '[' : '{';
  for (const auto& [i, child] : std::views::enumerate(children())) {
    if (i > 0) out += ',';
    if (!array)
      AppendJsonKey(type.id() == Id::MAP ? duckdb::StructValue::GetChildren(child)[0].ToString()
                                         : duckdb::StructType::GetChildName(type, i),
                    out);
    AppendJsonValue(type.id() == Id::MAP ? duckdb::StructValue::GetChildren(child)[1] : child, out);
  }
  out += array ? ']' : '}';
}

class JsonWriter final : public ResultWriter {
 public:
  JsonWriter(const Statement& statement, duckdb::ClientContext& context, Columns columns)
      : ResultWriter(statement, context, std::move(columns)),
        lines_(statement.output.format() == ResultFormat::kJsonLines) {}

 protected:
  Status Begin() override {
    if (lines_) return {};
    out_ += R"({"columns":[)";
    for (size_t i = 0; i < columns_.names.size(); ++i) {
      out_ += i == 0 ? R"({"name":)" : R"(,{"name":)";
      AppendJsonString(columns_.names[i], out_);
      out_ += R"(,"type":)";
      AppendJsonString(columns_.types[i].ToString(), out_);
      out_ += '}';
    }
    out_ += R"(],"rows":[)";
    return {};
  }

  Status Add(DataChunk& chunk) override {
    Texts texts(context_, chunk);
    for (size_t row = 0; row < chunk.size(); ++row) {
      if (!lines_ && std::exchange(any_, true)) out_ += ',';
      out_ += lines_ ? '{' : '[';
      for (size_t i = 0; i < chunk.ColumnCount(); ++i) {
        if (i > 0) out_ += ',';
        if (lines_) AppendJsonKey(columns_.names[i], out_);
        if (columns_.types[i].IsNested()) {
          AppendJsonValue(chunk.GetValue(i, row), out_);
        } else {
          AppendJsonScalar(columns_.types[i], texts.At(i, row), out_);
        }
      }
      out_ += lines_ ? "}\n" : "]";
    }
    return {};
  }

  Status End() override {
    if (!lines_) out_ += "]}\n";
    return {};
  }

 private:
  const bool lines_;
  bool any_ = false;
};

class CsvWriter final : public ResultWriter {
 public:
  CsvWriter(const Statement& statement, duckdb::ClientContext& context, Columns columns)
      : ResultWriter(statement, context, std::move(columns)) {}

 protected:
  Status Begin() override {
    for (const std::string& name : columns_.names) {
      AppendText(name);
      out_ += ',';
    }
    out_.back() = '\n';
    return {};
  }

  Status Add(DataChunk& chunk) override {
    Texts texts(context_, chunk);
    for (size_t row = 0; row < chunk.size(); ++row) {
      const size_t start = out_.size();
      for (size_t i = 0; i < chunk.ColumnCount(); ++i) {
        const std::optional<std::string_view> text = texts.At(i, row);
        if (text && columns_.types[i].IsNested()) {
          std::string json;
          AppendJsonValue(chunk.GetValue(i, row), json);
          AppendText(json);
        } else if (text && columns_.types[i].id() == Id::BLOB && IsPostgresBytes(*text)) {
          AppendText(fmt::format("{}\\x{:02X}{}", text->substr(0, 4), (*text)[4], text->substr(5)));
        } else if (text) {
          const bool bare = i < columns_.labels || columns_.types[i].IsNumeric();
          bare ? AppendNumber(*text, out_) : AppendText(*text);
        }
        out_ += ',';
      }
      if (session_.guard_formulas && out_.size() - start == chunk.ColumnCount()) MarkNulls(start);
      out_.back() = '\n';
    }
    return {};
  }

 private:
  void AppendText(std::string_view text) {
    AppendCsvText(text, columns_.names.size() == 1, session_.guard_formulas, out_);
  }

  // A load passes over a row of empty fields, so a row of NULLs spells one of them out: as "" in a
  // column that cannot hold text, which every reader takes for null, or else as \N.
  void MarkNulls(size_t row_start) {
    const auto textless = std::ranges::find_if(columns_.types, [](const LogicalType& type) {
      return type.IsNumeric() || type.IsTemporal() || type.id() == Id::BOOLEAN;
    });
    if (textless == columns_.types.end()) {
      out_.insert(row_start, "\\N");
    } else {
      out_.insert(row_start + (textless - columns_.types.begin()), "\"\"");
    }
  }
};

// An aligned table. Its first rows decide the widths, which later ones can only add to.
class TextWriter final : public ResultWriter {
 public:
  TextWriter(const Statement& statement, duckdb::ClientContext& context, Columns columns)
      : ResultWriter(statement, context, std::move(columns)), widths_(columns_.names.size()) {}

 protected:
  Status Begin() override {
    Hold({std::from_range, columns_.names | std::views::transform([&](const std::string& name) {
                             return Printable(name);
                           })});
    return {};
  }

  Status Add(DataChunk& chunk) override {
    Texts texts(context_, chunk);
    for (size_t row = 0; row < chunk.size(); ++row, ++count_) {
      std::vector<std::string> cells;
      cells.reserve(chunk.ColumnCount());
      for (size_t i = 0; i < chunk.ColumnCount(); ++i)
        cells.push_back(Printable(texts.At(i, row).value_or("NULL")));
      Hold(std::move(cells));
    }
    if (count_ >= kFirstRows) Release();
    return {};
  }

  void Release() override {
    for (const std::vector<std::string>& cells : std::exchange(held_, {})) {
      for (size_t i = 0; i < cells.size(); ++i) {
        const bool right = columns_.types[i].IsNumeric();
        out_ += right ? fmt::format("{:>{}} | ", cells[i], widths_[i])
                      : fmt::format("{:<{}} | ", cells[i], i + 1 < cells.size() ? widths_[i] : 0);
      }
      out_.replace(out_.size() - 3, 3, "\n");
      if (std::exchange(ruled_, true)) continue;
      for (const size_t width : widths_) out_ += std::string(width, '-') + "-+-";
      out_.replace(out_.size() - 3, 3, "\n");
    }
  }

  Status End() override {
    Release();
    out_ += fmt::format("({} row{})\n", count_, count_ == 1 ? "" : "s");
    return {};
  }

 private:
  static constexpr int64_t kFirstRows = 1000;
  static constexpr size_t kMaxWidth = 80;

  // Control characters would be commands to a terminal. A lone column can have lines.
  [[nodiscard]] std::string Printable(std::string_view text) const {
    std::string out;
    for (size_t i = 0; i < text.size(); ++i) {
      const auto byte = static_cast<uint8_t>(text[i]);
      const bool wide = byte == 0xC2 && static_cast<uint8_t>(text[i + 1]) < 0xA0;
      if (wide || byte == 0x7F || (byte < ' ' && (byte != '\n' || widths_.size() > 1))) {
        const std::string escaped = fmt::format("{:?}", text.substr(i, wide ? 2 : 1));
        out.append(escaped, 1, escaped.size() - 2);
        i += wide ? 1 : 0;
      } else {
        out += text[i];
      }
    }
    return out;
  }

  void Hold(std::vector<std::string> cells) {
    // The formatter pads by what a terminal shows.
    for (auto&& [cell, width] : std::views::zip(cells, widths_))
      width =
          std::max(width, kMaxWidth + cell.size() - fmt::formatted_size("{:<{}}", cell, kMaxWidth));
    held_.push_back(std::move(cells));
  }

  std::vector<size_t> widths_;
  std::vector<std::vector<std::string>> held_;
  int64_t count_ = 0;
  bool ruled_ = false;
};

class ArrowResultWriter final : public ResultWriter {
 public:
  ArrowResultWriter(const Statement& statement, duckdb::ClientContext& context, Columns columns)
      : ResultWriter(statement, context, std::move(columns)),
        parquet_(statement.output.format() == ResultFormat::kParquet),
        stream_(statement.output.format(), out_),
        properties_(context.GetClientProperties()) {}

 protected:
  Status Begin() override {
    ArrowSchema schema;
    // Parquet's readers find columns by their names.
    duckdb::vector<std::string> names = columns_.names;
    if (parquet_) duckdb::QueryResult::DeduplicateColumns(names);
    duckdb::ArrowConverter::ToArrowSchema(&schema, columns_.types, names, properties_);
    return stream_.Begin(schema);
  }
  Status Add(DataChunk& chunk) override {
    ArrowArray batch;
    duckdb::ArrowConverter::ToArrowArray(
        chunk, &batch, properties_,
        duckdb::ArrowTypeExtensionData::GetExtensionTypes(context_, columns_.types));
    return stream_.Write(batch);
  }
  Status End() override { return stream_.Finish(); }

 private:
  const bool parquet_;
  ArrowStream stream_;
  duckdb::ClientProperties properties_;
};

}  // namespace

std::unique_ptr<ResultWriter> ResultWriter::Make(const Statement& statement,
                                                 duckdb::ClientContext& context, Columns columns) {
  switch (statement.output.format()) {
    case ResultFormat::kCsv:
      return std::make_unique<CsvWriter>(statement, context, std::move(columns));
    case ResultFormat::kArrow:
    case ResultFormat::kParquet:
      return std::make_unique<ArrowResultWriter>(statement, context, std::move(columns));
    case ResultFormat::kText:
      return std::make_unique<TextWriter>(statement, context, std::move(columns));
    default:
      return std::make_unique<JsonWriter>(statement, context, std::move(columns));
  }
}

Status ResultWriter::Step(const std::function<Status()>& step) {
  if (!std::exchange(begun_, true)) TRY(Begin());
  TRY(step());
  TRY(output_.Write(out_));
  out_.clear();
  return {};
}

Status ResultWriter::Write(DataChunk& chunk) {
  return Step([&] { return Add(chunk); });
}

Status ResultWriter::Flush() {
  TRY(Step([&] { return Release(), Status(); }));
  return output_.Flush();
}

Status ResultWriter::Finish() {
  return Step([&] { return End(); });
}

Status WriteListing(Statement& statement, const Listing& listing, const Listing::Feed& more) {
  const auto query = TRY(Query::Open(statement.sql.engine(), statement.stop));
  return Guard([&]() -> Status {
    ResultWriter::Columns columns;
    for (const auto& [name, number] : listing.columns) {
      columns.names.push_back(name);
      columns.types.emplace_back(number ? Id::BIGINT : Id::VARCHAR);
    }
    const auto writer = ResultWriter::Make(statement, query->context(), columns);
    const auto write = [&](const Listing::Rows& all) -> Status {
      for (const auto rows : std::views::chunk(all, STANDARD_VECTOR_SIZE)) {
        DataChunk chunk;
        chunk.Initialize(query->context(), columns.types, rows.size());
        chunk.SetCardinality(rows.size());
        for (const auto& [row, cells] : std::views::enumerate(rows)) {
          for (const auto& [i, cell] : std::views::enumerate(cells)) {
            duckdb::Value value;
            if (const auto* number = std::get_if<int64_t>(&cell))
              value = duckdb::Value::BIGINT(*number);
            if (const auto* text = std::get_if<std::string>(&cell)) value = duckdb::Value(*text);
            chunk.SetValue(i, row, value);
          }
        }
        TRY(writer->Write(chunk));
      }
      return {};
    };
    TRY(write(listing.rows));
    if (more) {
      TRY(statement.output.Flush());
      TRY(more([&](const Listing::Rows& rows) {
        return write(rows).and_then([&] { return writer->Flush(); });
      }));
    }
    return writer->Finish();
  });
}

Status WriteNoResult(Output& output) {
  std::string bytes;
  if (output.format() == ResultFormat::kJson) bytes = "{\"columns\":[],\"rows\":[]}\n";
  if (output.format() == ResultFormat::kText) bytes = "OK\n";
  if (output.format() == ResultFormat::kArrow) {
    ArrowSchema schema{.format = "+s", .release = [](ArrowSchema* own) { own->release = nullptr; }};
    ArrowStream stream(output.format(), bytes);
    TRY(stream.Begin(schema));
    TRY(stream.Finish());
  }
  return output.Write(bytes);
}

}  // namespace freshet
