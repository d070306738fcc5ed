#include "format/bitmaps.h"

#include <roaring/roaring.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <vector>

#include "base/bytes.h"

namespace freshet {
namespace {

// A 64-bit bitmap is a radix tree over the high 6 bytes of its numbers, in preorder, and then the
// containers of their low 16 bits.
constexpr size_t kKeySize = 6;
constexpr uint8_t kSmallNode = 0;
constexpr uint8_t kFullNode = 3;
constexpr uint8_t kLeaf = 4;
constexpr std::array<size_t, 4> kNodeBodySizes = {4, 16, 256, 32};
constexpr uint8_t kUntrimmed = 0xfe;

enum class Kind : uint8_t { kRuns, kBits, kArray };
constexpr size_t kBitsSize = 8192;
constexpr uint32_t kLargestArray = 4096;

struct Container {
  Kind kind = Kind::kArray;
  uint32_t count = 0;
  std::string bytes;
};
using Containers = std::map<std::string, Container>;

// Sets the container's bits. False if its numbers are out of order, or not as many as it says.
bool Expand(const Container& container, std::string& bits) {
  ByteReader in(container.bytes);
  uint32_t count = 0;
  if (container.kind == Kind::kBits) {
    for (char& byte : bits) {
      const auto more = in.Get<uint8_t>();
      byte = static_cast<char>(byte | more);
      count += std::popcount(more);
    }
  }
  if (container.kind == Kind::kRuns) in.Get<uint16_t>();
  for (uint32_t next = 0; !in.done();) {
    const uint32_t first = in.Get<uint16_t>();
    const uint32_t end = first + 1 + (container.kind == Kind::kRuns ? in.Get<uint16_t>() : 0);
    if (first < next || end > kBitsSize * 8) return false;
    for (next = first; next < end && next % 8 != 0; ++next) SetBit(bits.data(), next);
    for (; next + 8 <= end; next += 8) bits[next / 8] = '\xff';
    for (; next < end; ++next) SetBit(bits.data(), next);
    count += end - first;
  }
  return count == container.count;
}

Container Pack(std::string bits) {
  Container packed;
  for (size_t word = 0; word < kBitsSize; word += sizeof(uint64_t)) {
    auto rest = Load<uint64_t>(&bits[word]);
    packed.count += std::popcount(rest);
    for (; rest != 0 && packed.count <= kLargestArray; rest &= rest - 1) {
      Put<uint16_t>(packed.bytes, word * 8 + std::countr_zero(rest));
    }
  }
  return packed.count <= kLargestArray ? packed
                                       : Container{Kind::kBits, packed.count, std::move(bits)};
}

// False if the bitmap is malformed.
bool AddBitmap64(std::string_view bitmap, Containers& all) {
  ByteReader in(bitmap);
  if (in.Get<uint8_t>() == 0) return in.done();
  in.Get<uint64_t>();  // The number of leaves.
  std::map<uint64_t, std::string_view> keys;
  for (size_t pending = 1; pending > 0 && in.ok(); --pending) {
    const auto type = in.Get<uint8_t>();
    const auto children = in.Get<uint16_t>();
    in.Take(in.Get<uint8_t>());  // The bytes that all keys below have in common.
    if (type > kLeaf) return false;
    const std::string_view body = in.Take(type == kLeaf ? kKeySize : kNodeBodySizes[type]);
    if (type == kLeaf && !keys.emplace(in.Get<uint64_t>(), body).second) return false;
    if (type != kLeaf) pending += children;
  }
  std::string bits;
  for (uint64_t list = 0, lists = in.Get<uint32_t>(); list < lists && in.ok(); ++list) {
    in.Get<uint8_t>();
    for (uint32_t slot = 0, slots = in.Get<uint32_t>(); slot < slots && in.ok(); ++slot) {
      if (in.Get<uint8_t>() == 0) continue;
      Container container{in.Get<Kind>(), in.Get<uint32_t>()};
      const size_t runs_size = 2 + size_t{4} * ByteReader(in).Get<uint16_t>();
      const std::array<size_t, 3> sizes = {runs_size, kBitsSize, size_t{2} * container.count};
      if (container.kind > Kind::kArray) return false;
      container.bytes = in.Take(sizes[std::to_underlying(container.kind)]);
      bits.assign(kBitsSize, '\0');
      if (!in.ok() || !Expand(container, bits)) return false;
      const auto key = keys.extract(list << 32 | slot);
      if (!key || container.count == 0) continue;
      const auto [held, added] = all.try_emplace(std::string(key.mapped()), std::move(container));
      if (!added && Expand(held->second, bits)) held->second = Pack(bits);
    }
  }
  in.Take(16);  // Where the next container would go.
  return in.done() && keys.empty();
}

// The keys agree in their first `depth` bytes, and the first has the container `index`.
void WriteTree(std::span<const std::string_view> keys, size_t depth, uint64_t index,
               std::string& out) {
  if (keys.size() == 1) {
    Put<uint32_t>(out, kLeaf);  // With no children and no common bytes.
    out.append(keys.front());
    Put<uint64_t>(out, index);
    return;
  }
  const size_t split = std::ranges::mismatch(keys.front(), keys.back()).in1 - keys.front().begin();
  std::vector<size_t> starts;
  std::string present(kNodeBodySizes[kFullNode], '\0');
  std::string listed(kNodeBodySizes[kSmallNode], '\0');
  for (size_t i = 0; i < keys.size(); ++i) {
    if (i > 0 && keys[i][split] == keys[i - 1][split]) continue;
    SetBit(present.data(), static_cast<uint8_t>(keys[i][split]));
    if (starts.size() < listed.size()) listed.rbegin()[std::ssize(starts)] = keys[i][split];
    starts.push_back(i);
  }
  const bool small = starts.size() <= listed.size();
  Put<uint8_t>(out, small ? kSmallNode : kFullNode);
  Put<uint16_t>(out, starts.size());
  PutSized(out, keys.front().substr(depth, split - depth));
  out.append(small ? listed : present);
  starts.push_back(keys.size());
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    WriteTree(keys.subspan(starts[i], starts[i + 1] - starts[i]), split + 1, index + starts[i],
              out);
  }
}

}  // namespace

Result<std::string> UniteBitmaps32(std::span<const std::string_view> bitmaps) {
  using Bitmap = std::unique_ptr<roaring_bitmap_t, decltype(&roaring_bitmap_free)>;
  const Bitmap all(roaring_bitmap_create(), roaring_bitmap_free);
  for (const std::string_view bytes : bitmaps) {
    const Bitmap one(roaring_bitmap_portable_deserialize_safe(bytes.begin(), bytes.size()),
                     roaring_bitmap_free);
    if (!one || !roaring_bitmap_internal_validate(one.get(), nullptr)) {
      return Fail(Errc::kMalformed, "the bytes are not a 32-bit Roaring bitmap");
    }
    roaring_bitmap_or_inplace(all.get(), one.get());
  }
  roaring_bitmap_run_optimize(all.get());
  std::string out;
  roaring_bitmap_portable_serialize(all.get(),
                                    Extend(out, roaring_bitmap_portable_size_in_bytes(all.get())));
  return out;
}

Result<std::string> UniteBitmaps64(std::span<const std::string_view> bitmaps) {
  Containers all;
  for (const std::string_view bytes : bitmaps) {
    if (!AddBitmap64(bytes, all))
      return Fail(Errc::kMalformed, "the bytes are not a Roaring64Bitmap");
  }
  std::string out(1, all.empty() ? '\0' : '\1');
  if (all.empty()) return out;
  std::vector<std::string_view> keys;
  keys.reserve(all.size());
  for (const auto& [key, container] : all) keys.emplace_back(key);
  Put<uint64_t>(out, all.size());
  WriteTree(keys, 0, 0, out);
  Put<uint32_t>(out, 1);
  Put<uint8_t>(out, kUntrimmed);
  Put<uint32_t>(out, all.size());
  for (const auto& [key, container] : all) {
    Put<uint8_t>(out, 1);
    Put<Kind>(out, container.kind);
    Put<uint32_t>(out, container.count);
    out.append(container.bytes);
  }
  Put<uint64_t>(out, all.size());
  Put<uint32_t>(out, 0);
  Put<uint32_t>(out, all.size() - 1);
  return out;
}

}  // namespace freshet
