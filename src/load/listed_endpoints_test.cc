#include "load/listed_endpoints.h"

#include "testing/matchers.h"

namespace freshet {
namespace {

Result<Properties> Confine(const std::string& path, const Properties& given) {
  const std::vector<std::string> listed{"https://store.test", "https://*.cloud.test",
                                        "http://namenode.test:9870"};
  return ConfineToListed(listed, path, given);
}

TEST(ListedEndpoints, AnEndpointMatchesBySchemeHostAndPort) {
  for (const char* endpoint : {"store.test", "STORE.test:443", "https://store.test/other"})
    EXPECT_EQ(Must(Confine("s3://b/a", {{"AWS_ENDPOINT", endpoint}})).at("s3.endpoint"),
              "https://store.test");
  for (const char* endpoint : {"", "http://store.test", "store.test:444", "a.store.test",
                               "store.test.other.test", "store.test@other.test", "b.cloud.test"})
    EXPECT_TRUE(Failed(Confine("s3://b/a", {{"AWS_ENDPOINT", endpoint}}), Errc::kUnauthorized,
                       "load.remote.endpoints"))
        << endpoint;
}

TEST(ListedEndpoints, ABucketJoinsTheHostOnlyWhereTheEntryHasAStar) {
  const auto style = [](const char* endpoint) {
    return Must(Confine("s3://b/a", {{"AWS_ENDPOINT", endpoint}, {"use_path_style", "false"}}))
        .at("s3.path-style-access");
  };
  EXPECT_EQ(style("store.test"), "true");
  EXPECT_EQ(style("cloud.test"), "false");
  for (const char* path : {"s3://other.test#/a", "s3://other.test:1?/a", "s3://b/../a"})
    EXPECT_FALSE(Confine(path, {{"AWS_ENDPOINT", "cloud.test"}})) << path;
}

TEST(ListedEndpoints, AnHdfsPathsOwnHostCountsWithoutAUrl) {
  EXPECT_EQ(Must(Confine("hdfs://namenode.test:8020/a", {{"any.other", "setting"}})),
            (Properties{{"webhdfs.url", "http://namenode.test:9870"}}));
  EXPECT_TRUE(Failed(Confine("hdfs://other.test:8020/a", {}), Errc::kUnauthorized, "other.test"));
}

}  // namespace
}  // namespace freshet
