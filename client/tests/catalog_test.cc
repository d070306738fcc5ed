#include "fixture.h"

namespace fluss::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Pair;

TEST_F(ClientTest, ATableIsDescribedAsItWasMade) {
  const DataType nested = DataType::Map(
      DataType::String(),
      DataType::Row({{"prices", DataType::Array(DataType::Decimal(20, 3).NotNull())}}));
  Create(Events().AddColumn("extra", nested, "more").SetPrimaryKeys({"id"}),
         TableDescriptor::NewBuilder().SetBucketCount(3).SetCustomProperty("owner", "ops"));
  TableInfo info;
  Must(admin.GetTableInfo(path, info));
  EXPECT_EQ(info.num_buckets, 3);
  EXPECT_THAT(info.bucket_keys, ElementsAre("id"));
  EXPECT_THAT(info.custom_properties, ElementsAre(Pair("owner", "ops")));
  EXPECT_FALSE(info.schema.columns[0].data_type.nullable());
  EXPECT_EQ(info.schema.columns[2].comment, "more");
  const DataType& price =
      *info.schema.columns[2].data_type.value_type()->field_type(0)->element_type();
  EXPECT_EQ(std::tuple(price.id(), price.precision(), price.scale(), price.nullable()),
            std::tuple(TypeId::Decimal, 20, 3, false));
}

TEST_F(ClientTest, TheCatalogIsListedAndItsErrorsHaveTheirCodes) {
  Create(Events());
  std::vector<std::string> names;
  Must(admin.ListDatabases(names));
  EXPECT_THAT(names, Contains(path.database_name));
  Must(admin.ListTables(path.database_name, names));
  EXPECT_THAT(names, ElementsAre("t"));
  EXPECT_THAT(admin.CreateTable(path, {Events().Build()}),
              FailsWith(ErrorCode::TABLE_ALREADY_EXIST, ""));
  EXPECT_THAT(admin.DropDatabase(path.database_name, false, false),
              FailsWith(ErrorCode::DATABASE_NOT_EMPTY, ""));
  Must(admin.DropTable(path));
  bool exists = true;
  Must(admin.TableExists(path, exists));
  EXPECT_FALSE(exists);
  EXPECT_THAT(connection.GetTable(path, table), FailsWith(ErrorCode::TABLE_NOT_EXIST, ""));
}

TEST_F(ClientTest, ABadSettingIsRefusedByName) {
  const auto refused = [&](auto member, auto value, const char* name) {
    Configuration config = Config();
    config.*member = value;
    EXPECT_THAT(Connection::Create(config, connection), FailsWith(ErrorCode::CLIENT_ERROR, name));
  };
  refused(&Configuration::bootstrap_servers, "localhost", "host:port");
  refused(&Configuration::writer_acks, "some", "writer_acks");
  refused(&Configuration::writer_batch_size, 0, "writer_batch_size");
  refused(&Configuration::writer_max_inflight_requests_per_bucket, 6U, "5 or less");
  refused(&Configuration::security_protocol, "SASL", "security_sasl_username");
  EXPECT_THAT(AppendWriter().Flush(), FailsWith(ErrorCode::CLIENT_ERROR, "not available"));
}

}  // namespace
}  // namespace fluss::test
