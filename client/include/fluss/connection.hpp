#pragma once

#include "fluss/admin.hpp"
#include "fluss/configuration.hpp"
#include "fluss/table.hpp"

namespace freshet::client {
struct Session;
}

namespace fluss {

// A program needs one for each cluster. Thread-safe.
//
// When it and all its tables and writers have been destroyed, the rows still buffered are sent, and
// the last destructor waits for that. Only Flush() tells whether they arrived.
class Connection : public detail::Handle<freshet::client::Session> {
 public:
  // Fails at once if no bootstrap server takes a connection.
  static Result Create(const Configuration& config, Connection& out);

  Result GetAdmin(Admin& out);
  Result GetTable(const TablePath& table_path, Table& out);
};

}  // namespace fluss
