// Freshet's C++ client. It has the API of Apache Fluss's C++ client, and needs C++17.
//
// A call that may reach the server returns a Result and fills in its last argument. Misuse of a
// row, such as an unknown column or a getter of the wrong type, throws.
#pragma once

#include "fluss/admin.hpp"
#include "fluss/arrow.hpp"
#include "fluss/connection.hpp"
#include "fluss/records.hpp"
#include "fluss/result.hpp"
#include "fluss/row.hpp"
#include "fluss/scan.hpp"
#include "fluss/schema.hpp"
#include "fluss/table.hpp"
#include "fluss/temporal.hpp"
