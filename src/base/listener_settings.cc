#include "base/listener_settings.h"

#include <arpa/inet.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <iomanip>
#include <ranges>
#include <sstream>

#include "base/units.h"

namespace freshet {
namespace {

using Pairs = std::vector<std::pair<std::string, std::string>>;

// Splits "a<separator>b, c<separator>d". Fails with `form` as what was expected.
Result<Pairs> SplitPairs(std::string_view text, std::string_view separator, std::string_view form) {
  Pairs pairs;
  for (const std::string& item : SplitList(text)) {
    const size_t at = item.find(separator);
    if (at == 0 || at == std::string::npos || at + separator.size() == item.size()) {
      return Fail(Errc::kInvalidConfig, "expected {}, with commas between entries", form);
    }
    pairs.emplace_back(boost::trim_copy(item.substr(0, at)),
                       boost::trim_copy(item.substr(at + separator.size())));
  }
  return pairs;
}

Result<Listener*> Named(std::vector<Listener>& listeners, const std::string& name) {
  const auto found = std::ranges::find_if(
      listeners, [&](const Listener& one) { return boost::iequals(one.name, name); });
  if (found != listeners.end()) return &*found;
  return Fail(Errc::kInvalidConfig, "bind.listeners has no listener named '{}'", name);
}

Status AddUser(Users& users, const std::string& user, const std::string& password) {
  const std::optional<ScramVerifier> given = ScramVerifier::Parse(password);
  const auto known = users.find(user);
  if (known == users.end()) {
    users[user] = given ? *given : ScramVerifier::Of(password);
    return {};
  }
  if (given ? known->second == *given : known->second.Matches(password)) return {};
  return Fail(Errc::kInvalidConfig, "a user is given two different passwords");
}

}  // namespace

Result<Address> ParseAddress(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string host = boost::trim_copy(std::string(text.substr(0, colon)));
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (colon == std::string_view::npos || host.empty() ||
      host.find_first_of("/ ") != std::string::npos) {
    return Fail(Errc::kInvalidConfig, "expected host:port, not '{}'", text);
  }
  return Address{host, static_cast<uint16_t>(TRY(ParseInteger(text.substr(colon + 1), 0, 65'535)))};
}

bool IsLoopback(const Address& address) {
  if (in_addr v4{}; inet_pton(AF_INET, address.host.c_str(), &v4) == 1)
    return address.host.starts_with("127.");
  return address.host == "::1" || boost::iequals(address.host, "localhost");
}

Result<std::vector<Listener>> ParseListeners(std::string_view text) {
  std::vector<Listener> listeners;
  for (const auto& [name, address] : TRY(SplitPairs(text, "://", "NAME://host:port"))) {
    if (Named(listeners, name))
      return Fail(Errc::kInvalidConfig, "two listeners are named '{}'", name);
    listeners.push_back({name, TRY(ParseAddress(address))});
  }
  if (listeners.empty()) return Fail(Errc::kInvalidConfig, "expected NAME://host:port");
  return listeners;
}

Status Advertise(std::string_view text, std::vector<Listener>& listeners) {
  for (const Listener& advertised : TRY(ParseListeners(text))) {
    if (advertised.bind.port == 0)
      return Fail(Errc::kInvalidConfig, "clients cannot connect to port 0");
    TRY(Named(listeners, advertised.name))->advertised = advertised.bind;
  }
  return {};
}

Status ApplyProtocols(std::string_view text, std::vector<Listener>& listeners) {
  for (const auto& [name, protocol] : TRY(SplitPairs(text, ":", "NAME:sasl or NAME:plaintext"))) {
    const bool sasl = boost::iequals(protocol, "sasl");
    if (!sasl && !boost::iequals(protocol, "plaintext")) {
      return Fail(Errc::kInvalidConfig, "expected sasl or plaintext, not '{}'", protocol);
    }
    TRY(Named(listeners, name))->sasl = sasl;
  }
  return {};
}

Status Encrypt(std::string_view text, std::vector<Listener>& listeners) {
  for (const std::string& name : SplitList(text)) TRY(Named(listeners, name))->tls = true;
  return {};
}

Status Trust(std::string_view name, std::vector<Listener>& listeners) {
  TRY(Named(listeners, std::string(name)))->trusted = true;
  return {};
}

Status AddSuperUsers(std::string_view text, std::set<std::string>& users) {
  std::string list(text);
  std::ranges::replace(list, ';', ',');
  for (const auto& [type, name] : TRY(SplitPairs(list, ":", "User:name"))) {
    if (!boost::iequals(type, "User"))
      return Fail(Errc::kInvalidConfig, "expected User:name, not '{}'", type);
    users.insert(name);
  }
  return {};
}

std::string FormatCredentials(const Users& users) {
  std::string text;
  for (const auto& [user, verifier] : users) text += fmt::format("{}:{},", user, verifier.Format());
  return text;
}

Status AddCredentials(std::string_view text, Users& users) {
  for (const auto& [user, password] : TRY(SplitPairs(text, ":", "user:password"))) {
    TRY(AddUser(users, user, password));
  }
  return {};
}

Status AddJaasUsers(std::string_view text, Users& users) {
  const auto malformed = [] {
    return Fail(Errc::kInvalidConfig,
                R"(expected '<module> required user_<name>="<password>" ...;')");
  };
  constexpr std::string_view kUserPrefix = "user_";
  std::istringstream in{std::string(text)};
  std::string module;
  std::string flag;
  if (!(in >> module >> flag) || module.contains('=') || flag.contains('=')) return malformed();
  for (std::string option; in >> std::ws && !in.eof() && in.peek() != ';';) {
    std::string password;
    if (!std::getline(in, option, '=') || (in >> std::ws).peek() != '"' ||
        !(in >> std::quoted(password))) {
      return malformed();
    }
    boost::trim(option);
    if (!option.starts_with(kUserPrefix) || password.empty()) return malformed();
    TRY(AddUser(users, option.substr(kUserPrefix.size()), password));
  }
  return {};
}

}  // namespace freshet
