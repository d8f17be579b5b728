// The only user of CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <algorithm>

#include "absl/strings/numbers.h"

#include "podsim/tools/cli/commands.h"

namespace podsim {
namespace {

// Gives the flag's text to `store`, however many times it comes.
template <typename Store>
CLI::Option* AddText(CLI::App& command, const char* name, const char* help, const Store& store) {
  return command.add_option_function<std::string>(name, store, help);
}

void AddRunFlags(CLI::App& run, RunFlags& flags) {
  ScenarioOptions& options = flags.options;
  run.add_option("PATH", flags.paths, "Scenario files, and folders of them")->required();
  run.add_flag("--json", flags.json, "Print one line of JSON for each scenario");
  AddText(run, "--filter", "Run those whose name or a tag has this text, or matches this glob",
          [&](const std::string& text) { flags.filter = text; });
  run.add_option("-j,--jobs", flags.jobs, "Scenarios to run at once (default: one a core)")
      ->check(CLI::Range(0, 1024));
  run.add_flag("--update", options.update, "Write the answers into each step's \"expect\"");
  run.add_option("--explain", options.explain, "Say why this node is placed where it is")
      ->allow_extra_args(false);
  AddText(run, "--seed", "Replace each scenario's seed", [&](const std::string& text) {
    uint64_t seed = 0;
    if (!absl::SimpleAtoi(text, &seed))
      throw CLI::ValidationError("--seed", "needs a whole number from 0");
    options.seed = seed;
  })->excludes("--update");
  AddText(run, "--topology", "Replace each scenario's topology: a preset, a file or JSON",
          [&](const std::string& text) { options.topology = text; })
      ->excludes("--update");
  AddText(run, "--trace", "Write the timeline of each run to this file, for Perfetto",
          [&](const std::string& text) { flags.trace_file = text; });
}

int Dispatch(std::vector<std::string> arguments, const Console& console) {
  CLI::App app("Simulates CPU, GPU and TPU clusters, and checks scenarios against them.", "podsim");
  app.set_version_flag("--version", "podsim " PODSIM_VERSION);
  app.require_subcommand(0, 1);
  app.footer("Exit status: 0 all passed, 1 a check failed, 2 bad input or usage.");

  RunFlags flags;
  CLI::App* run = app.add_subcommand("run", "Run scenario files");
  AddRunFlags(*run, flags);
  std::string name;
  bool json = false;
  CLI::App* topology = app.add_subcommand("topology", "Describe a topology");
  topology->add_option("NAME_OR_FILE", name, "A preset, a file or JSON")->required();
  topology->add_flag("--json", json, "Print it as a topology file, with every device and link");
  CLI::App* serve = app.add_subcommand("serve", "Answer one scenario a line on standard input");
  CLI::App* schema = app.add_subcommand("schema", "Print a JSON Schema of scenario files");

  try {
    std::reverse(arguments.begin(), arguments.end());
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error, console.out, console.err) == 0 ? kExitPassed : kExitBadInput;
  }
  if (run->parsed()) return RunCommand(flags, console);
  if (topology->parsed()) return TopologyCommand(name, json, console);
  if (serve->parsed()) return ServeCommand(console);
  if (!schema->parsed()) {
    console.err << app.help();
    return kExitBadInput;
  }
  console.out << ScenarioSchema() << '\n';
  return kExitPassed;
}

}  // namespace

int RunProgram(std::vector<std::string> arguments, const Console& console) {
  try {
    const int status = Dispatch(std::move(arguments), console);
    if (console.out.flush()) return status;
    console.err << "podsim: cannot write the output\n";
  } catch (const std::bad_alloc&) {
    console.err << "podsim: this machine has too little memory for that input\n";
  } catch (const std::exception& error) {
    console.out.flush();
    console.err << error.what() << '\n';
  }
  return kExitBadInput;
}

}  // namespace podsim
