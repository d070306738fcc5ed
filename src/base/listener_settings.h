#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/settings.h"

// The settings that say where the server listens and who may connect, as Fluss spells them. No
// error quotes a password.
namespace freshet {

// "host:port", with an IPv6 host in brackets.
Result<Address> ParseAddress(std::string_view text);
// "NAME://host:port, ...".
Result<std::vector<Listener>> ParseListeners(std::string_view text);
// The same form, for listeners that exist.
Status Advertise(std::string_view text, std::vector<Listener>& listeners);
// "NAME:sasl, NAME:plaintext, ...".
Status ApplyProtocols(std::string_view text, std::vector<Listener>& listeners);

// "user:password, ...".
Status AddCredentials(std::string_view text, std::map<std::string, std::string>& users);
// A JAAS entry with options of the form user_<name>="<password>".
Status AddJaasUsers(std::string_view text, std::map<std::string, std::string>& users);

}  // namespace freshet
