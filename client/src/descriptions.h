#pragma once

#include "format/table_descriptor.h"
#include "protocol.h"

// The public descriptions of types and tables, to and from the format code's.
namespace freshet::client {

fluss::TypeId TypeIdOf(const DataType& type);

// The JSON that creates the table.
Outcome<std::string> DescriptorJson(const fluss::TableDescriptor& table);

fluss::TableInfo PublicInfo(const Path& path, const Description& description,
                            const TableDescriptor& table);

}  // namespace freshet::client
