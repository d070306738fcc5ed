#include "lake/avro.h"

#include <arrow/buffer.h>
#include <arrow/io/compressed.h>
#include <arrow/io/memory.h>
#include <arrow/util/compression.h>

#include "base/bytes.h"
#include "lake/arrow_status.h"

namespace freshet {
namespace {

constexpr std::string_view kMagic = "Obj\x01";
constexpr std::string_view kSync = "freshet.avro.end";
constexpr size_t kMaxBlockBytes = 256 << 20;
constexpr int kMaxDepth = 32;

std::string_view GetAvroBytes(ByteReader& in) { return in.Take(GetAvroLong(in)); }

const std::string& KindOf(const Json& type) {
  return (type.is_object() ? type.at("type") : type).get_ref<const std::string&>();
}

void Encode(const Json& type, const Json& value, std::string& out) {
  if (type.is_array()) {
    PutAvroLong(out, value.is_null() ? 0 : 1);
    if (!value.is_null()) Encode(type.at(1), value, out);
    return;
  }
  const std::string& kind = KindOf(type);
  if (kind == "record") {
    for (const Json& field : type.at("fields"))
      Encode(field.at("type"), Member(value, field.at("name")), out);
  } else if (kind == "array") {
    if (!value.empty()) PutAvroLong(out, std::ssize(value));
    for (const Json& item : value) Encode(type.at("items"), item, out);
    PutAvroLong(out, 0);
  } else if (kind == "string") {
    PutAvroBytes(out, value.get_ref<const std::string&>());
  } else if (kind == "bytes") {
    PutAvroBytes(out, BytesOf(value));
  } else if (kind == "boolean") {
    out.push_back(value.get<bool>() ? 1 : 0);
  } else {
    PutAvroLong(out, value.get<int64_t>());
  }
}

// Calls `item` for each of an array or map.
void ForEachItem(ByteReader& in, const auto& item) {
  for (int64_t count = GetAvroLong(in); count != 0; count = GetAvroLong(in)) {
    // A negative count is followed by the block's size.
    if (count < 0) GetAvroLong(in);
    const uint64_t items = count < 0 ? -static_cast<uint64_t>(count) : count;
    if (items > in.rest().size()) in.Take(items);
    for (uint64_t i = 0; i < items && in.ok(); ++i) item();
  }
}

// Visits every object within a schema.
void ForEachObject(const Json& json, const auto& visit, int depth = 0) {
  if (depth > kMaxDepth * 4) throw std::length_error("an Avro schema is nested too deeply");
  if (json.is_object()) visit(json);
  if (!json.is_structured()) return;
  for (const Json& member : json) ForEachObject(member, visit, depth + 1);
}

class Decoder {
 public:
  Decoder(const Json& schema, const Json& known) {
    ForEachObject(schema, [&](const Json& object) {
      if (object.contains("fields") || object.contains("size") || object.contains("symbols")) {
        const std::string name = object.at("name");
        named_[name.substr(name.rfind('.') + 1)] = &object;
      }
    });
    ForEachObject(known, [&](const Json& object) {
      if (object.contains("field-id")) names_[object.at("field-id")] = object.at("name");
    });
  }

  Json Decode(const Json& type, ByteReader& in, int depth = 0) const {
    if (++depth > kMaxDepth) throw std::length_error("an Avro record is nested too deeply");
    if (type.is_array()) return Decode(type.at(GetAvroLong(in)), in, depth);
    const std::string& kind = KindOf(type);
    if (kind == "null") return nullptr;
    if (kind == "int" || kind == "long" || kind == "enum") return GetAvroLong(in);
    if (kind == "string") return GetAvroBytes(in);
    if (kind == "bytes") return Binary(GetAvroBytes(in));
    if (kind == "fixed") return Binary(in.Take(type.at("size")));
    if (kind == "boolean") return in.Get<uint8_t>() != 0;
    if (kind == "float") return in.Get<float>();
    if (kind == "double") return in.Get<double>();
    Json value = kind == "array" ? Json::array() : Json::object();
    if (kind == "array") {
      ForEachItem(in, [&] { value.push_back(Decode(type.at("items"), in, depth)); });
    } else if (kind == "map") {
      ForEachItem(in, [&] {
        const std::string key(GetAvroBytes(in));
        value[key] = Decode(type.at("values"), in, depth);
      });
    } else if (kind == "record") {
      for (const Json& field : type.at("fields")) {
        if (!in.ok()) break;
        const auto name = names_.find(field.value("field-id", -1));
        value[name == names_.end() ? field.at("name").get<std::string>() : name->second] =
            Decode(field.at("type"), in, depth);
      }
    } else {
      return Decode(*named_.at(kind.substr(kind.rfind('.') + 1)), in, depth);
    }
    return value;
  }

 private:
  std::map<std::string, const Json*> named_;
  std::map<int32_t, std::string> names_;
};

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
  PutAvroLong(file, std::ssize(metadata));
  for (const auto& [name, value] : metadata) {
    PutAvroBytes(file, name);
    PutAvroBytes(file, value);
  }
  PutAvroLong(file, 0);
  file += kSync;
  if (records.empty()) return file;
  std::string block;
  for (const Json& record : records) Encode(schema, record, block);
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
    Properties metadata;
    ForEachItem(in, [&] {
      const std::string name(GetAvroBytes(in));
      metadata[name] = GetAvroBytes(in);
    });
    const std::string_view sync = in.Take(kSync.size());
    if (!in.ok()) return damaged();
    const Json schema = Json::parse(metadata["avro.schema"]);
    const Decoder decoder(schema, known);
    std::vector<Json> records;
    while (!in.done()) {
      const auto count = static_cast<uint64_t>(GetAvroLong(in));
      const std::string_view stored = GetAvroBytes(in);
      if (in.Take(sync.size()) != sync) return damaged();
      const std::string block = TRY(Decompress(metadata["avro.codec"], stored));
      if (count > block.size()) return damaged();
      ByteReader rest(block);
      for (uint64_t i = 0; i < count && rest.ok(); ++i)
        records.push_back(decoder.Decode(schema, rest));
      if (!rest.done()) return damaged();
    }
    return records;
  });
}

Json AvroRecord(const std::string& name, const std::vector<Json>& fields) {
  Json record{{"type", "record"}, {"name", name}, {"fields", Json::array()}};
  for (const Json& given : fields) {
    Json& field = record["fields"].emplace_back(Json{{"name", given.at(0)}, {"type", given.at(1)}});
    if (given.at(1).is_array()) field["default"] = nullptr;
    if (given.size() > 2) field["field-id"] = given.at(2);
  }
  return record;
}

bool IsAvroName(std::string_view name) {
  return name.find_first_not_of(
             "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") ==
             std::string_view::npos &&
         name.find_first_of("0123456789") != 0;
}

}  // namespace freshet
