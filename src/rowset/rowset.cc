#include "rowset/rowset.h"

#include <ranges>

#include "format/schema_mapping.h"
#include "rowset/checksummed_file.h"

namespace freshet {
namespace {

constexpr uint32_t kMarksVersion = 1;

// Reads the columns of a shape that a file has, and gives them in the shape's layout.
struct MappedReader final : RowsetFormat::Reader {
  MappedReader(std::vector<Field> present, const RowShape& shape)
      : fields(std::move(present)), mapping(fields, shape.fields), view{&shape.layout} {}

  Result<const ArrowView*> Next() override {
    const ArrowView* stored = TRY(file->Next());
    if (!stored) return nullptr;
    mapping.Map(*stored, view);
    return &view;
  }

  const std::vector<Field> fields;  // In the order of the file.
  const ArrowLayout layout{fields};
  const SchemaMapping mapping;
  ArrowView view;
  std::unique_ptr<RowsetFormat::Reader> file;
};

// Visits the offsets and delete signs.
Status VisitRows(const Rowset& rowset, const auto& visit) {
  const RowShape shape({});
  const auto reader = TRY(rowset.Read(shape));
  while (const ArrowView* rows = TRY(reader->Next())) {
    for (size_t row = 0; row < rows->nodes.front().length; ++row) visit(*rows, row);
  }
  return {};
}

Result<RowsetMarks> ReadMarks(Disk& disk, const std::string& path) {
  const auto file = TRY(disk.Open(path, OpenMode::kExisting));
  std::string bytes(TRY(file->Size()), '\0');
  TRY(file->Read(0, bytes));
  ByteReader in(bytes);
  TRY(CheckFormatVersion(path, in.Get<uint32_t>(), kMarksVersion));
  const auto crc = in.Get<uint32_t>();
  if (in.rest().empty() || crc != Crc32c(in.rest()))
    return Fail(Errc::kDamaged, "{} is damaged", path);
  RowsetMarks marks;
  marks.superseded.Decode(in.Sized());
  marks.deletes.Decode(in.Sized());
  return marks;
}

// A rowset with nothing to mark has no such file.
bool HasMarks(const RowsetMeta& meta) { return meta.deletes > 0 || meta.supersedes > 0; }

std::vector<std::string> RowFilesOf(const Rowset& rowset) {
  std::vector paths{rowset.files->rows_path()};
  if (HasMarks(rowset.meta)) paths.push_back(rowset.files->marks_path());
  return paths;
}

Status ReadAll(Disk& disk, const std::string& path) {
  return ReadThrough(*TRY(disk.Open(path, OpenMode::kReadOnly)), [](std::string_view) {});
}

}  // namespace

Result<std::unique_ptr<RowsetFormat::Reader>> Rowset::Read(const RowShape& shape) const {
  const SchemaMapping mapping(meta.columns, shape.fields);
  std::vector<size_t> positions;
  std::vector<Field> present;
  for (size_t stored = 0; stored < meta.columns.size(); ++stored) {
    const std::optional<size_t> column = mapping.DestinationOf(stored);
    if (!column) continue;
    positions.push_back(stored);
    present.push_back(shape.fields[*column]);
  }
  if (present.empty()) return Fail(Errc::kDamaged, "rowset {} lists no offsets", meta.id);
  auto reader = std::make_unique<MappedReader>(std::move(present), shape);
  const auto file = TRY(files->disk_.Open(files->rows_path(), OpenMode::kExisting));
  reader->file = TRY(files->format_.Open(file, reader->layout, std::move(positions)));
  return reader;
}

Status RowsetFiles::WriteMarks(RowsetMarks marks) {
  std::string body;
  PutSized(body, marks.superseded.Encode());
  PutSized(body, marks.deletes.Encode());
  std::string header;
  Put<uint32_t>(header, kMarksVersion);
  Put<uint32_t>(header, Crc32c(body));
  const auto file = TRY(disk_.Open(marks_path(), OpenMode::kCreate));
  TRY(file->Write(0, {header, body}));
  return file->Sync();
}

Result<std::shared_ptr<const RowsetMarks>> Rowset::Marks() const {
  static const auto kNone = std::make_shared<const RowsetMarks>();
  if (!HasMarks(meta)) return kNone;
  const MutexLock lock(files->mutex_);
  if (!files->marks_)
    files->marks_ =
        std::make_shared<RowsetMarks>(TRY(ReadMarks(files->disk_, files->marks_path())));
  return files->marks_;
}

Result<std::shared_ptr<const RowMask>> Rowset::Mask(const OffsetSet& hidden) const {
  OffsetSet within = hidden.Within(meta.version);
  if (within.empty()) return nullptr;
  const MutexLock lock(files->mutex_);
  if (within == files->masked_) return files->mask_;
  const OffsetFilter filter(within, meta.version, meta.rows);
  auto mask = std::make_shared<RowMask>();
  mask->hidden.reserve(meta.rows);
  TRY(VisitRows(*this, [&](const ArrowView& rows, size_t row) {
    mask->hidden.push_back(filter.Has(OffsetAt(rows, row)));
    mask->count += mask->hidden.back() ? 1 : 0;
  }));
  if (std::ssize(mask->hidden) != meta.rows)
    return Fail(Errc::kDamaged, "{} has {} rows, not {}", files->rows_path(), mask->hidden.size(),
                meta.rows);
  files->masked_ = std::move(within);
  files->mask_ = mask->count == 0 ? nullptr : std::move(mask);
  return files->mask_;
}

Status Rowset::Complete() {
  RowsetMeta counted = meta;
  counted.rows = counted.deletes = 0;
  TRY(VisitRows(*this, [&](const ArrowView& rows, size_t row) {
    ++counted.rows;
    counted.deletes += IsDelete(rows, row) ? 1 : 0;
  }));
  counted.bytes = static_cast<int64_t>(
      TRY(TRY(files->disk_.Open(files->rows_path(), OpenMode::kExisting))->Size()));
  if (meta.supersedes == RowsetMeta::kUnknown) {
    const std::string path = files->marks_path();
    const bool marked = std::ranges::contains(TRY(files->disk_.List(files->folder())),
                                              path.substr(path.rfind('/') + 1));
    counted.supersedes = marked ? TRY(ReadMarks(files->disk_, path)).superseded.size() : 0;
  }
  meta = std::move(counted);
  return {};
}

Status Rowset::Verify() const {
  TRY(VerifyRows());
  for (const auto& [rollup, rows] : meta.companions) {
    if (rows != RowsetMeta::kUnknown) TRY(ReadAll(files->disk_, files->CompanionPath(rollup)));
  }
  return {};
}

Status Rowset::VerifyRows() const {
  for (const std::string& path : RowFilesOf(*this)) TRY(ReadAll(files->disk_, path));
  return {};
}

Status Rowset::Decode(Disk& plain) const {
  const std::string path = files->rows_path();
  const auto decode = [&]() -> Status {
    if (HasMarks(meta)) TRY(ReadMarks(plain, files->marks_path()));
    const auto file = TRY(plain.Open(path, OpenMode::kReadOnly));
    const Result<int64_t> rows = files->format_.Verify(file);
    if (!rows) return Fail(rows.error().code, "{} is damaged: {}", path, rows.error().message);
    if (*rows == meta.rows) return {};
    return Fail(Errc::kDamaged, "{} has {} rows, not {}", path, *rows, meta.rows);
  };
  return decode().transform_error([](Error error) {
    // The rowset's record has been understood, so a version in its marks cannot truly be newer.
    if (error.code == Errc::kFileMissing || error.code == Errc::kNewerFormat)
      error.code = Errc::kDamaged;
    return error;
  });
}

Status Rowset::AddChecksums(Disk& plain) const {
  std::vector<std::string> lacking;
  for (const std::string& path : RowFilesOf(*this)) {
    if (TRY(HasChecksums(plain, path))) {
      TRY(ReadThrough(*TRY(OpenChecksummed(plain, path)), [](std::string_view) {}));
    } else {
      lacking.push_back(path);
    }
  }
  TRY(Decode(plain));
  for (const std::string& path : lacking) TRY(WriteChecksums(plain, path));
  return plain.SyncDirectory(files->folder());
}

std::vector<std::string> Rowset::Paths() const {
  std::vector<std::string> paths;
  const auto add = [&](const std::string& path) {
    paths.push_back(path);
    paths.push_back(ChecksumPath(path));
  };
  add(files->rows_path());
  add(files->marks_path());
  for (const int64_t rollup : meta.companions | std::views::keys) add(files->CompanionPath(rollup));
  return paths;
}

}  // namespace freshet
