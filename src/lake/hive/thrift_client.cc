#include "lake/hive/thrift_client.h"

#include <thrift/protocol/TBinaryProtocol.h>
#include <thrift/transport/TBufferTransports.h>
#include <thrift/transport/TSocket.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <ranges>

#include "base/listener_settings.h"
#include "base/units.h"
#include "lake/store/store.h"

namespace freshet {
namespace {

namespace protocol = apache::thrift::protocol;
namespace transport = apache::thrift::transport;
using Type = Thrift::Type;
using enum Thrift::Type;

constexpr int kConnectMillis = 10'000;
constexpr int kReplyMillis = 60'000;
constexpr int32_t kMaxReplyBytes = 16 << 20;
constexpr int32_t kMaxItems = 1 << 20;

protocol::TType Wire(Type type) { return static_cast<protocol::TType>(type); }

void Write(protocol::TProtocol& out, const Thrift& value) {
  const auto count = static_cast<uint32_t>(value.items.size());
  switch (value.type) {
      // clang-format off
    case kBool: case kByte:   out.writeByte(static_cast<int8_t>(value.number)); break;
    case kShort:              out.writeI16(static_cast<int16_t>(value.number)); break;
    case kInt:                out.writeI32(static_cast<int32_t>(value.number)); break;
    case kLong: case kDouble: out.writeI64(value.number); break;
    case kString:             out.writeString(value.text); break;
    case kMap:                out.writeMapBegin(Wire(value.item_type), Wire(value.value_type), count / 2); break;
    case kSet: case kList:    out.writeListBegin(Wire(value.item_type), count); break;
    case kStruct:             break;
      // clang-format on
  }
  for (const Thrift& item : value.items) {
    if (value.type == kStruct) out.writeFieldBegin("", Wire(item.type), item.id);
    Write(out, item);
  }
  if (value.type == kStruct) out.writeFieldStop();
}

template <typename T>
T ReadBy(protocol::TProtocol& in, uint32_t (protocol::TProtocol::*read)(T&)) {
  T value{};
  (in.*read)(value);
  return value;
}

// `held` counts the memory that the reply has taken so far.
Thrift Read(protocol::TProtocol& in, protocol::TType type, size_t& held) {
  using protocol::TProtocol;
  held += sizeof(Thrift);
  if (std::cmp_greater(held, kMaxReplyBytes))
    throw apache::thrift::TException(
        fmt::format("its reply is larger than the limit of {} bytes", kMaxReplyBytes));
  const protocol::TInputRecursionTracker depth(in);
  Thrift value{static_cast<Type>(type)};
  protocol::TType item = protocol::T_STOP;
  protocol::TType other = protocol::T_STOP;
  uint32_t count = 0;
  switch (value.type) {
      // clang-format off
    case kBool: case kByte:   value.number = static_cast<uint8_t>(ReadBy(in, &TProtocol::readByte)); break;
    case kShort:              value.number = ReadBy(in, &TProtocol::readI16); break;
    case kInt:                value.number = ReadBy(in, &TProtocol::readI32); break;
    case kLong: case kDouble: value.number = ReadBy(in, &TProtocol::readI64); break;
    case kString:             value.text = ReadBy(in, &TProtocol::readString); break;
    case kMap:                in.readMapBegin(item, other, count); break;
    case kSet: case kList:    in.readListBegin(item, count); break;
    // clang-format on
    case kStruct:
      std::string name;
      for (int16_t id = 0; in.readFieldBegin(name, item, id), item != protocol::T_STOP;)
        value.items.emplace_back(Read(in, item, held)).id = id;
      return value;
  }
  held += value.text.size();
  value.item_type = static_cast<Type>(item);
  value.value_type = static_cast<Type>(other);
  for (uint32_t i = 0; i < count; ++i) {
    value.items.push_back(Read(in, item, held));
    if (value.type == kMap) value.items.push_back(Read(in, other, held));
  }
  return value;
}

}  // namespace

Thrift Thrift::Struct(std::initializer_list<std::pair<int16_t, Thrift>> fields) {
  Thrift value;
  for (const auto& [field, member] : fields) value.Set(field, member);
  return value;
}

Thrift Thrift::TextMap(const Properties& entries) {
  Thrift map{.type = kMap, .item_type = kString, .value_type = kString};
  for (const auto& [name, value] : entries)
    map.items.append_range(std::array{Text(name), Text(value)});
  return map;
}

const Thrift& Thrift::Get(int16_t field) const {
  static const Thrift kNone;
  const auto found = std::ranges::find(items, field, &Thrift::id);
  return found == items.end() ? kNone : *found;
}

void Thrift::Set(int16_t field, Thrift value) {
  std::erase_if(items, [&](const Thrift& item) { return item.id == field; });
  items.emplace_back(std::move(value)).id = field;
}

Properties Thrift::ToProperties() const {
  Properties properties;
  for (size_t i = 0; i + 1 < items.size(); i += 2) properties[items[i].text] = items[i + 1].text;
  return properties;
}

struct ThriftClient::Connection {
  Connection(std::string uri, const std::shared_ptr<transport::TSocket>& socket)
      : uri(std::move(uri)),
        wire(std::make_shared<transport::TBufferedTransport>(socket), kMaxReplyBytes, kMaxItems,
             true, true) {}

  std::string uri;
  protocol::TBinaryProtocol wire;
};

Result<ThriftClient> ThriftClient::Connect(const std::string& uris) {
  // The library would print each failure that it throws.
  static std::once_flag quiet;
  std::call_once(quiet, [] { apache::thrift::GlobalOutput.setOutputFunction([](const char*) {}); });
  std::string failure;
  for (const std::string& uri : SplitList(uris)) {
    const Address address = TRY(ParseAddress(UriParts(uri).authority));
    const auto socket = std::make_shared<transport::TSocket>(address.host, address.port);
    socket->setConnTimeout(kConnectMillis);
    socket->setRecvTimeout(kReplyMillis);
    socket->setSendTimeout(kReplyMillis);
    try {
      socket->open();
      return ThriftClient(std::make_shared<Connection>(uri, socket));
    } catch (const apache::thrift::TException& error) {
      failure = error.what();
    }
  }
  return Fail(Errc::kIo, "cannot reach the Hive metastore at {}: {}", uris, failure);
}

Result<Thrift> ThriftClient::Call(const std::string& method, const Thrift& arguments) try {
  protocol::TProtocol& wire = connection_->wire;
  wire.writeMessageBegin(method, protocol::T_CALL, 0);
  Write(wire, arguments);
  wire.getTransport()->flush();
  std::string name;
  protocol::TMessageType kind = protocol::T_EXCEPTION;
  int32_t sequence = 0;
  wire.readMessageBegin(name, kind, sequence);
  size_t held = 0;
  Thrift result = Read(wire, protocol::T_STRUCT, held);
  if (kind == protocol::T_REPLY) return result;
  return Fail(Errc::kIo, "the Hive metastore at {} failed in {}: {:.300}", connection_->uri, method,
              result.Get(1).text);
} catch (const apache::thrift::TException& error) {
  return Fail(Errc::kIo, "no reply from the Hive metastore at {}: {}", connection_->uri,
              error.what());
}

}  // namespace freshet
