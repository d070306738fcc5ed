#include "lake/avro.h"

#include <arrow/buffer.h>
#include <arrow/io/compressed.h>
#include <arrow/io/memory.h>
#include <arrow/util/compression.h>

#include <ranges>

#include "format/avro/binary.h"
#include "lake/arrow_status.h"

namespace freshet {
namespace {

constexpr std::string_view kMagic = "Obj\x01";
constexpr std::string_view kSync = "freshet.avro.end";
constexpr size_t kMaxBlockBytes = 256 << 20;
constexpr int kMaxDepth = 32;

// The type of the metadata in a file's header.
const AvroType& MetadataType() {
  static const AvroSchema kSchema(Json{{"type", "map"}, {"values", "string"}});
  return kSchema.root();
}

using NamesById = std::map<int32_t, std::string>;

NamesById FieldNamesOf(const AvroSchema& schema) {
  NamesById names;
  for (const AvroType& type : schema.types())
    names.insert_range(std::views::zip(type.ids, type.names));
  names.erase(-1);
  return names;
}

Json GetAvroValue(ByteReader& in, const AvroType& type, const NamesById& names, int depth = 0) {
  using Kind = AvroType::Kind;
  if (++depth > kMaxDepth) throw std::length_error("an Avro record is nested too deeply");
  const Kind kind = type.kind;
  if (kind == Kind::kNull) return nullptr;
  if (kind == Kind::kInt || kind == Kind::kLong || kind == Kind::kEnum) return GetAvroLong(in);
  if (kind == Kind::kString) return GetAvroBytes(in);
  if (kind == Kind::kBytes) return Binary(GetAvroBytes(in));
  if (kind == Kind::kFixed) return Binary(in.Take(type.size));
  if (kind == Kind::kBoolean) return in.Get<uint8_t>() != 0;
  if (kind == Kind::kFloat) return in.Get<float>();
  if (kind == Kind::kDouble) return in.Get<double>();
  const auto read = [&](size_t child) {
    if (child >= type.children.size()) throw std::out_of_range("an Avro union has no such branch");
    return GetAvroValue(in, *type.children[child], names, depth);
  };
  if (kind == Kind::kUnion) return read(GetAvroLong(in));
  Json value = kind == Kind::kArray ? Json::array() : Json::object();
  if (kind == Kind::kRecord) {
    for (size_t i = 0; i < type.children.size() && in.ok(); ++i) {
      const auto known = names.find(type.ids[i]);
      value[known == names.end() ? type.names[i] : known->second] = read(i);
    }
    return value;
  }
  while (const uint64_t count = GetAvroBlockCount(in)) {
    // A block of more items than there are bytes counts as cut short.
    if (count > in.rest().size()) in.Take(count);
    for (uint64_t i = 0; i < count && in.ok(); ++i) {
      Json& item = kind == Kind::kMap ? value[std::string(GetAvroBytes(in))] : value.emplace_back();
      item = read(0);
    }
  }
  return value;
}

Result<std::string> Decompress(const std::string& codec, std::string_view block) {
  if (codec.empty() || codec == "null") return std::string(block);
  std::string bytes;
  if (codec == "snappy" && block.size() > sizeof(uint32_t)) {
    // A checksum follows.
    block.remove_suffix(sizeof(uint32_t));
    bytes.resize(std::min(ByteReader(block).Varint(), kMaxBlockBytes));
    TRY(Checked(TRY(Checked(arrow::util::Codec::Create(arrow::Compression::SNAPPY)))
                    ->Decompress(std::ssize(block), reinterpret_cast<const uint8_t*>(block.begin()),
                                 std::ssize(bytes), reinterpret_cast<uint8_t*>(bytes.data()))));
    return bytes;
  }
  if (codec != "deflate" && codec != "zstandard")
    return Fail(Errc::kUnsupported, "Avro's codec {:.40?} is not supported", codec);
  arrow::util::GZipCodecOptions raw;
  raw.gzip_format = arrow::util::GZipFormat::DEFLATE;
  const auto inflater =
      TRY(Checked(codec == "deflate" ? arrow::util::Codec::Create(arrow::Compression::GZIP, raw)
                                     : arrow::util::Codec::Create(arrow::Compression::ZSTD)));
  const auto stream = TRY(Checked(arrow::io::CompressedInputStream::Make(
      inflater.get(),
      std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(block)),
      arrow::system_memory_pool())));
  while (bytes.size() < kMaxBlockBytes) {
    const auto more = TRY(Checked(stream->Read(64 << 10)));
    if (more->size() == 0) return bytes;
    bytes += std::string_view(*more);
  }
  return Fail(Errc::kTooLarge, "an Avro block has more than {} bytes", kMaxBlockBytes);
}

}  // namespace

std::string WriteAvro(const Json& schema, const std::vector<Json>& records, Properties metadata) {
  metadata["avro.schema"] = schema.dump();
  metadata["avro.codec"] = "null";
  std::string file(kMagic);
  PutAvroValue(file, MetadataType(), metadata);
  file += kSync;
  if (records.empty()) return file;
  const AvroSchema parsed(schema);
  std::string block;
  for (const Json& record : records) PutAvroValue(block, parsed.root(), record);
  PutAvroLong(file, std::ssize(records));
  PutAvroBytes(file, block);
  return file += kSync;
}

Result<std::vector<Json>> ReadAvro(std::string_view file, const Json& known) {
  return Guarded([&]() -> Result<std::vector<Json>> {
    const auto damaged = [] {
      return Fail(Errc::kDamaged, "an Avro file is damaged or cut short");
    };
    ByteReader in(file);
    if (in.Take(kMagic.size()) != kMagic) return damaged();
    auto metadata = GetAvroValue(in, MetadataType(), {}).get<Properties>();
    const std::string_view sync = in.Take(kSync.size());
    if (!in.ok()) return damaged();
    const AvroSchema schema(Json::parse(metadata["avro.schema"]));
    const NamesById names = known.is_null() ? NamesById() : FieldNamesOf(AvroSchema(known));
    std::vector<Json> records;
    while (!in.done()) {
      const auto count = static_cast<uint64_t>(GetAvroLong(in));
      const std::string_view stored = GetAvroBytes(in);
      if (in.Take(sync.size()) != sync) return damaged();
      const std::string block = TRY(Decompress(metadata["avro.codec"], stored));
      if (count > block.size()) return damaged();
      ByteReader rest(block);
      for (uint64_t i = 0; i < count && rest.ok(); ++i)
        records.push_back(GetAvroValue(rest, schema.root(), names));
      if (!rest.done()) return damaged();
    }
    return records;
  });
}

}  // namespace freshet
