#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>

#include "base/known_settings.h"
#include "cli/backup_commands.h"
#include "cli/cluster_command.h"
#include "cli/completions.h"
#include "cli/demo.h"
#include "cli/load_command.h"
#include "cli/pipeline_command.h"
#include "cli/serve.h"
#include "cli/sql_command.h"
#include "cli/status_command.h"
#include "cli/terminal.h"
#include "cli/tier_command.h"

namespace freshet {
namespace {

// Each adds a subcommand that puts its outcome in `status`.
class Commands {
 public:
  explicit Commands(CLI::App& app) : app_(app) {
    app_.add_subcommand("demo", "Take page views through all of Freshet, in a new folder here")
        ->callback([this] { status = RunDemo(); });
    AddServer();
    AddSql();
    AddLoad();
    AddTail();
    AddPipeline();
    AddTier();
    AddCluster();
    AddStatus();
    AddBackups();
    AddReferences();
  }

  Status status;

 private:
  void AddServer() {
    CLI::App& command = *app_.add_subcommand("server", "Run the server until SIGTERM or Ctrl-C");
    command.add_option("--config", config_, "A YAML file of settings")->type_name("FILE");
    command.add_option("-D", overrides_, "A setting, which overrides the file")
        ->type_name("NAME=VALUE")
        ->allow_extra_args(false);
    command.callback([this] { status = RunServerCommand(config_, overrides_); });
  }

  void AddServerOptions(CLI::App& command) {
    command
        .add_option("--server", server_.server, "The server's HTTP port, as a URL or as host:port")
        ->envname("FRESHET_SERVER")
        ->capture_default_str();
    command.add_option("-u,--user", server_.user, "Who to log in as")->envname("FRESHET_USER");
    command
        .add_option("--password", server_.password, "Other users can see it; prefer the variable")
        ->envname("FRESHET_PASSWORD");
    command
        .add_option("--ca-file", server_.ca_file, "The authorities to trust for https://, in PEM")
        ->envname("FRESHET_CA_FILE")
        ->check(CLI::ExistingFile);
  }

  CLI::App& AddClient(const std::string& name, const std::string& description) {
    CLI::App& command = *app_.add_subcommand(name, description);
    AddServerOptions(command);
    command.add_option("-d,--database", server_.database, "For tables that are named without one");
    return command;
  }

  static void AddFormat(CLI::App& command, std::string& format) {
    command.add_option("--format", format, "How rows are printed")
        ->check(CLI::IsMember(OutputFormats()))
        ->capture_default_str();
  }

  void AddSql() {
    CLI::App& command = AddClient("sql", "Run SQL, or open a shell for it");
    command.add_option("-c,--command", sql_.commands, "Statements to run")
        ->type_name("SQL")
        ->allow_extra_args(false);
    command.add_option("-f,--file", sql_.file, "A file of statements, or - for standard input")
        ->type_name("FILE");
    AddFormat(command, sql_.format);
    command.callback([this] { status = RunSqlCommand(server_, sql_); });
  }

  void AddLoad() {
    CLI::App& command = AddClient("load", "Load CSV, JSON, Parquet or Arrow files into a table");
    command.add_option("table", load_.table, "As table or database.table")->required();
    command
        .add_option("files", load_.files,
                    "Or folders. Each file is loaded whole or not at all; - is standard input")
        ->required();
    CLI::Option* create = command.add_flag("--create", load_.create,
                                           "Make the table from the files, if it is missing");
    command.add_option("--key", load_.key, "The new table's primary key")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->needs(create);
    command.add_flag("--header,!--no-header", load_.has_header,
                     "Whether a CSV file has the columns' names");
    const std::vector<std::array<const char*, 3>> options{
        {"--format", "format", "csv, json, parquet or arrow"},
        {"--encoding", "encoding", "Of CSV or JSON, such as windows-1252; UTF-8 by default"},
        {"--separator", "column_separator", "Between a CSV file's fields, such as ; or \\t"},
        {"--skip-lines", "skip_lines", "How many lines to pass over first"},
        {"--decimal-separator", "decimal_separator", ". or ,"},
        {"--date-order", "date_order", "dmy or mdy"},
        {"--timezone", "timezone", "Of times that name none; UTC by default"},
        {"--columns", "columns", "The file's columns in order, and name=expression for others"},
        {"--where", "where", "A condition on the rows to load"},
        {"--max-filter-ratio", "max_filter_ratio",
         "The share of rows that may be rejected; 0 by default"},
        {"--label", "label", "A name under which the load is applied only once"},
    };
    for (const auto& [flag, header, help] : options)
      command.add_option(flag, load_.headers[header], help);
    command.add_option("-H", raw_headers_, "Any other header of a stream load")
        ->type_name("NAME:VALUE")
        ->allow_extra_args(false);
    command.callback([this] {
      for (const std::string& header : raw_headers_) {
        const size_t colon = header.find(':');
        if (colon == std::string::npos) throw CLI::ValidationError("-H", "it needs NAME:VALUE");
        load_.headers[CLI::detail::to_lower(header.substr(0, colon))] =
            CLI::detail::trim_copy(header.substr(colon + 1));
      }
      status = RunLoadCommand(server_, load_);
    });
  }

  void AddTail() {
    CLI::App& command = AddClient("tail", "Print a table's new rows or changes as they come");
    command.add_option("table", tail_.table, "As table or database.table")->required();
    command.add_flag("--from-beginning", tail_.from_beginning, "Start with the oldest in the log");
    command.add_option("-n,--limit", tail_.limit, "Stop after that many")
        ->check(CLI::NonNegativeNumber);
    AddFormat(command, tail_.format);
    command.callback([this] { status = RunTailCommand(server_, tail_); });
  }

  void AddPipeline() {
    CLI::App& group = *app_.add_subcommand(
        "pipeline", "Mirror PostgreSQL or MySQL, from a Flink CDC pipeline file");
    group.require_subcommand(1)->fallthrough();
    AddServerOptions(group);
    const auto add = [&](const char* name, const char* help,
                         Status (*run)(const PipelineOptions&)) {
      CLI::App* command = group.add_subcommand(name, help)->fallthrough();
      return command->callback([this, &group, run] {
        pipeline_.server = server_;
        pipeline_.server_given = group.count("--server") > 0;
        status = run(pipeline_);
      });
    };
    for (CLI::App* command :
         {add("run", "Copy the tables and follow their changes, until Ctrl-C", RunPipeline),
          add("submit", "Leave a pipeline with the server, which resumes it at each start",
              SubmitPipeline),
          add("check", "Report what the source lacks, and how to mend it", CheckPipeline)})
      command->add_option("file", pipeline_.file, "The pipeline's YAML")->required();
    add("list", "Show the server's pipelines", ListPipelines)
        ->add_flag("--json", pipeline_.json, "With each writer's changes, by table");
    CLI::App* drop =
        add("drop", "Remove a pipeline and its slot. The sink keeps its rows", DropPipeline);
    drop->add_flag("--force", pipeline_.force, "Even if the slot cannot be removed");
    for (CLI::App* command :
         {add("stop", "Stop a pipeline, until it is resumed", StopPipeline),
          add("resume", "Go on from where it stopped or failed", ResumePipeline), drop})
      command->add_option("name", pipeline_.name, "As `list` shows it")->required();
  }

  void AddTier() {
    CLI::App& command =
        *app_.add_subcommand("tier", "Run a further worker that tiers a server's tables");
    command.prefix_command()->footer(
        "It takes the flags of Fluss's tiering job:\n"
        "--fluss.bootstrap.servers HOST:PORT\n"
        "--fluss.client.security.sasl.username USER, with the password in FRESHET_PASSWORD\n"
        "--fluss.client.security.ssl.enabled true, or --fluss.client.security.ssl.ca-file FILE\n"
        "--datalake.format FORMAT and --datalake.FORMAT.NAME VALUE, as the server has them\n"
        "-Dpipeline.name=NAME\n"
        "-Dparallelism.default=TABLES_AT_ONCE");
    command.callback([this, &command] { status = RunTierCommand(command.remaining()); });
  }

  void AddCluster() {
    CLI::App& group =
        *app_.add_subcommand("cluster", "Show and change where a cluster has its buckets");
    group.require_subcommand(1)->fallthrough();
    AddServerOptions(group);
    group.add_flag("--json", json_, "Print the state as JSON, with every bucket");
    // A star in `path` is the server.
    const auto add = [&](const char* name, const char* help, ClusterOptions options) {
      CLI::App& command = *group.add_subcommand(name, help)->fallthrough();
      const size_t star = options.path.find('*');
      if (star != std::string::npos)
        command.add_option("id", server_id_, "Its tablet-server.id")->required();
      command.callback([this, star, options = std::move(options)]() mutable {
        if (star != std::string::npos) options.path.replace(star, 1, std::to_string(server_id_));
        options.json = json_;
        status = RunClusterCommand(server_, options);
      });
    };
    add("status", "Show the servers, and the buckets that are not well", {});
    add("rebalance", "Even out replicas and leaders, and wait until they have moved",
        {.method = "POST", .path = "/rebalance", .await_rebalance = true});
    add("drain", "Move all replicas off a server, and wait until they have gone",
        {.method = "POST", .path = "/servers/*/drain", .await_rebalance = true});
    add("restore", "Let a drained server have replicas again", {"POST", "/servers/*/restore"});
    add("forget", "Remove a server that is drained and stopped", {"DELETE", "/servers/*"});
    add("accept-loss",
        "Elect stale replicas for buckets without a leader. Their newest rows are lost for good",
        {"POST", "/accept-loss"});
  }

  void AddStatus() {
    CLI::App& command =
        *app_.add_subcommand("status", "Say what is unhealthy and why. It fails if anything is");
    AddServerOptions(command);
    command.add_flag("--json", json_, "Print it as JSON, with every problem");
    command.callback([this] { status = RunStatusCommand(server_, json_); });
  }

  void AddBackups() {
    CLI::App* backup = app_.add_subcommand(
        "backup", "Copy a running server, as far as earlier backups there lack it");
    CLI::App* restore = app_.add_subcommand("restore", "Make a data folder of a backup");
    for (CLI::App* command : {backup, restore}) {
      command->add_option("place", backup_.location, "A folder, or s3://bucket/path")->required();
      command->add_option("-D", backup_.settings, "A setting of the store, such as s3.endpoint")
          ->type_name("NAME=VALUE")
          ->allow_extra_args(false);
    }
    AddServerOptions(*backup);
    CLI::Option* list =
        backup->add_flag("--list", "Show the backups that are there, and take none");
    backup->add_option("--keep", backup_.kept, "Afterwards, remove all but that many of the newest")
        ->check(CLI::Range(1, INT32_MAX))
        ->excludes(list);
    backup->callback([this, list] {
      status = list->empty() ? RunBackupCommand(server_, backup_) : ListBackups(backup_);
    });
    restore->add_option("folder,--data-dir", backup_.data_dir, "A new or empty one")
        ->capture_default_str();
    restore->add_option("--backup", backup_.number, "Its number; the newest by default");
    restore->callback([this] { status = RunRestoreCommand(backup_); });

    CLI::App* check = app_.add_subcommand(
        "check", "Read all of a data folder whose server is stopped, for damage");
    check->add_option("folder,--data-dir", backup_.data_dir, "It is not changed")
        ->capture_default_str();
    check->callback([this] { status = RunCheckCommand(backup_.data_dir); });
  }

  void AddReferences() {
    app_.add_subcommand("settings", "List the server's settings, in Markdown")->callback([this] {
      status = Print(DescribeSettings());
    });
    CLI::App* command = app_.add_subcommand("completions", "Print a script for a shell to source");
    command->add_option("shell", shell_)->required()->check(CLI::IsMember({"bash", "zsh"}));
    command->callback([this] { status = Print(CompletionScript(app_, shell_)); });
  }

  CLI::App& app_;
  std::string config_;
  std::vector<std::string> overrides_;
  std::vector<std::string> raw_headers_;
  ServerOptions server_;
  SqlOptions sql_;
  LoadCommandOptions load_;
  TailOptions tail_;
  PipelineOptions pipeline_;
  BackupOptions backup_;
  std::string shell_;
  bool json_ = false;
  int32_t server_id_ = 0;
};

}  // namespace
}  // namespace freshet

int main(int argc, char** argv) try {
  spdlog::set_default_logger(spdlog::stderr_color_mt("freshet"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
  CLI::App app("Freshet, a streaming table store that speaks Apache Fluss's protocol", "freshet");
  app.set_version_flag("--version", FRESHET_VERSION);
  app.require_subcommand(1);
  freshet::Commands commands(app);
  CLI11_PARSE(app, argc, argv);
  if (!commands.status) fmt::println(stderr, "freshet: {}", commands.status.error().message);
  return commands.status ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "freshet: " << error.what() << '\n';
  return 1;
}
