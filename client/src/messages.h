#pragma once

#include <memory>
#include <new>

#include "fluss.upb.h"
#include "protocol.h"

// What the readers and writers of messages share. They use upb, protobuf's small C runtime, which
// can be linked in privately: a program's own protobuf never meets it.
namespace freshet::client {

// The generated name of a message's function: PB(TablePath, set_table).
#define PB(message, function) freshet_pb_##message##_##function

inline upb_StringView Text(std::string_view text) { return {text.begin(), text.size()}; }
inline std::string_view Text(upb_StringView text) { return {text.data, text.size}; }

// The elements of a repeated field.
template <typename Element, typename Message>
std::span<const Element> Each(const Element* (*field)(const Message*, size_t*),
                              const Message* message) {
  size_t size = 0;
  const Element* elements = field(message, &size);
  return {elements, size};
}

// Owns messages.
class Arena {
 public:
  operator upb_Arena*() const { return arena_.get(); }

  template <typename Message>
  Request Finish(ApiKey key, char* (*serialize)(const Message*, upb_Arena*, size_t*),
                 const Message* message) const {
    size_t size = 0;
    const char* bytes = serialize(message, *this, &size);
    if (!bytes) throw std::bad_alloc();
    return {key, {bytes, size}};
  }

  template <typename Message>
  Outcome<const Message*> Parse(Message* (*parse)(const char*, size_t, const upb_ExtensionRegistry*,
                                                  int, upb_Arena*),
                                std::string_view reply) const {
    constexpr int kOptions = kUpb_DecodeOption_AliasString | kUpb_DecodeOption_CheckRequired;
    if (const Message* message = parse(reply.begin(), reply.size(), nullptr, kOptions, *this)) {
      return message;
    }
    return Refused("the server's reply is malformed");
  }

 private:
  std::unique_ptr<upb_Arena, decltype(&upb_Arena_Free)> arena_{upb_Arena_New(), upb_Arena_Free};
};

inline void SetPath(freshet_pb_TablePath* message, const Path& path) {
  PB(TablePath, set_database)(message, Text(path.database_name));
  PB(TablePath, set_table)(message, Text(path.table_name));
}

}  // namespace freshet::client
