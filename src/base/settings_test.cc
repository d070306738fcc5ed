#include "base/settings_loader.h"
#include "base/units.h"
#include "testing/matchers.h"

namespace freshet {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr uint64_t kGb = uint64_t{1} << 30;

Result<LoadedSettings> Load(const std::string& yaml) {
  return LoadSettings(TRY(ParseSettingsFile(yaml)), 8 * kGb);
}

TEST(Units, AreReadAsPeopleTypeThem) {
  EXPECT_EQ(Must(ParseDuration(" 7 Days ")), 168h);
  EXPECT_EQ(Must(ParseDuration("10min")), 10min);
  EXPECT_EQ(Must(ParseDuration("250")), 250ms);
  EXPECT_EQ(Must(ParseDuration("1ns")), 1ms);  // Zero would mean "never".
  EXPECT_EQ(Must(ParseByteSize("2 GB")), 2 * kGb);
  EXPECT_EQ(Must(ParseInteger("+5", 0, 9)), 5);
  EXPECT_TRUE(Must(ParseBoolean("TRUE")));
  EXPECT_EQ(Must(ParseChoice(" Two ", {"one", "two"})), 1);
  EXPECT_THAT(SplitList(" a, b c,, "), testing::ElementsAre("a", "b c"));
}

TEST(Units, ThatCouldBeMisreadAreRefused) {
  for (const char* text : {"", "gb", "1.5gb", "1,5gb", "-1", "1 gigs", "99999999999tb"}) {
    EXPECT_TRUE(Failed(ParseByteSize(text), Errc::kInvalidConfig, text));
  }
  for (const char* text : {"10", "1e0", "+-1", "0x1"}) {
    EXPECT_TRUE(Failed(ParseInteger(text, -1, 9), Errc::kInvalidConfig, text));
  }
}

TEST(SettingsFile, GivesTheSameHoweverItIsSaved) {
  const SettingTexts expected = {{"log.durability", "os"}, {"server.memory", "1gb"}};
  for (const char* yaml : {
           "log.durability: os\nserver.memory: 1gb",
           "\xEF\xBB\xBFlog.durability: os\r\n\r\nserver.memory: 1gb\r\n",
           "# Production\n---\nLog.Durability: 'os'  # fast\nSERVER.MEMORY: \"1gb\"\n",
           "log:\n  durability: os\nserver:\n  memory: 1gb\n",
       }) {
    EXPECT_EQ(Must(ParseSettingsFile(yaml)), expected) << yaml;
  }
}

TEST(SettingsFile, NamesTheLineAtFault) {
  EXPECT_TRUE(Failed(ParseSettingsFile("a: 1\nA: 2"), Errc::kInvalidConfig, "line 2: 'a' is set"));
  EXPECT_TRUE(Failed(ParseSettingsFile("server.memory=1gb"), Errc::kInvalidConfig, "line 1"));
  EXPECT_TRUE(Failed(ParseSettingsFile("a: 1\nb: [2"), Errc::kInvalidConfig, "not valid YAML"));
}

TEST(SettingsFile, CannotGrowThroughAliases) {
  std::string yaml = "k0: &k0 {a: 1, b: 1}\n";
  for (int i = 1; i < 40; ++i)
    yaml += fmt::format("k{0}: &k{0} {{a: *k{1}, b: *k{1}}}\n", i, i - 1);
  EXPECT_TRUE(Failed(ParseSettingsFile(yaml), Errc::kInvalidConfig, "more than 10000 entries"));
}

TEST(Settings, DefaultToAQuarterOfTheMemoryAndToSyncing) {
  const Settings settings = Must(Load("")).settings;
  EXPECT_EQ(settings.memory_bytes, 2 * kGb);
  EXPECT_EQ(settings.durability, Durability::kSync);
}

TEST(Settings, ThatAreUnknownGetTheNearestName) {
  EXPECT_TRUE(Failed(Load("log.durabilty: os"), Errc::kInvalidConfig, "mean 'log.durability'"));
}

TEST(Settings, ForAJvmGetANotice) {
  EXPECT_THAT(Must(Load("zookeeper.address: localhost:2181")).notices,
              ElementsAre(HasSubstr("no ZooKeeper")));
}

TEST(Settings, GiveEachListenerItsProtocol) {
  const Settings settings = Must(Load(R"(
bind.listeners: ["A://0.0.0.0:1", "B://[::1]:2"]
advertised.listeners: A://example.org:3
security.allow-unauthenticated: true
security.protocol.map: B:sasl
security.sasl.plain.jaas.config: PlainLoginModule required user_reader="a b";
)"))
                                .settings;
  ASSERT_EQ(settings.listeners.size(), 2);
  EXPECT_EQ(fmt::to_string(settings.listeners[0].advertised.value()), "example.org:3");
  EXPECT_FALSE(settings.listeners[0].sasl);
  EXPECT_EQ(settings.listeners[1].bind.host, "::1");
  EXPECT_TRUE(settings.listeners[1].sasl);
  EXPECT_TRUE(settings.users.at("reader").Matches("a b"));
}

TEST(Settings, HaveTheDefaultsThatTheManualGives) {
  const Settings defaults = Must(Load("")).settings;
  int compared = 0;
  for (const KnownSetting& known : KnownSettings()) {
    if (!known.by_default.starts_with('`')) continue;
    const std::string value(known.by_default.substr(1, known.by_default.size() - 2));
    Settings given = Must(LoadSettings({{std::string(known.name), value}}, 8 * kGb)).settings;
    given.texts.clear();
    EXPECT_TRUE(given == defaults) << known.name;
    ++compared;
  }
  EXPECT_GT(compared, 40);
}

TEST(Settings, OpenNoPortBeyondLoopbackWithoutALogin) {
  const std::string user = "\nsecurity.sasl.plain.credentials: a:b";
  for (const char* host : {"0.0.0.0", "[::]", "10.0.0.1", "127.example.org", "node0"}) {
    const std::string rpc = fmt::format("bind.listeners: 'A://{}:1'", host);
    const std::string http = fmt::format("http.listener: '{}:1'", host);
    for (const std::string& open : {rpc, rpc + user, http}) {
      EXPECT_TRUE(Failed(Load(open), Errc::kInvalidConfig, kOpenSetting)) << open;
      EXPECT_TRUE(Load(open + "\nsecurity.allow-unauthenticated: true")) << open;
    }
    EXPECT_TRUE(Load(rpc + user + "\nsecurity.protocol.map: A:sasl"));
    EXPECT_TRUE(
        Failed(ChangeSettings(Must(Load(http + user)).settings, {{kCredentialsSetting, ","}}),
               Errc::kInvalidConfig, kOpenSetting));
  }
  EXPECT_TRUE(Load("bind.listeners: 'A://127.0.0.2:1, B://[::1]:1, C://LocalHost:1'"));
}

TEST(Settings, NeverQuoteAPassword) {
  for (const char* yaml : {
           "security.sasl.plain.credentials: hunter2",
           "security.sasl.plain.credentials: \"a:hunter2",
           "security.sasl.plain.credentials:a:hunter2",
           "security.sasl.plain.credential: a:hunter2",
           "security.sasl.plain.jaas.config: required user_a=\"hunter2",
       }) {
    const Result<LoadedSettings> loaded = Load(yaml);
    ASSERT_FALSE(loaded) << yaml;
    EXPECT_THAT(loaded.error().message, Not(HasSubstr("hunter2")));
  }
}

}  // namespace
}  // namespace freshet
