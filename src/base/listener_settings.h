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
// Whether only this machine can reach it, as far as its spelling tells.
bool IsLoopback(const Address& address);
// "NAME://host:port, ...".
Result<std::vector<Listener>> ParseListeners(std::string_view text);
// The same form, for listeners that exist.
Status Advertise(std::string_view text, std::vector<Listener>& listeners);
// "NAME:sasl, NAME:plaintext, ...".
Status ApplyProtocols(std::string_view text, std::vector<Listener>& listeners);

// "NAME, ...".
Status Encrypt(std::string_view text, std::vector<Listener>& listeners);
// Exempts the listener of this name from ACLs.
Status Trust(std::string_view name, std::vector<Listener>& listeners);
// "User:name;User:other".
Status AddSuperUsers(std::string_view text, std::set<std::string>& users);

using Users = std::map<std::string, ScramVerifier>;

// "user:verifier, ...".
std::string FormatCredentials(const Users& users);
// "user:password, ...". Here and below, a verifier may stand in place of a password.
Status AddCredentials(std::string_view text, Users& users);
// A JAAS entry with options of the form user_<name>="<password>".
Status AddJaasUsers(std::string_view text, Users& users);

}  // namespace freshet
