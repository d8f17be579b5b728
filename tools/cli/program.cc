// The only user of CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <algorithm>

#include "absl/strings/numbers.h"

#include "podsim/sim/runtime/internal/collective_json.h"
#include "podsim/sim/topology/internal/topology_fields.h"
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

template <typename T>
CLI::Option* AddOptional(CLI::App& command, const char* name, std::optional<T>& flag,
                         const char* help) {
  return command.add_option_function<T>(name, [&flag](const T& value) { flag = value; }, help);
}

// Reads the flag's text as a scenario's key would be read.
template <typename FlagCodec, typename T>
void AddAsKey(CLI::App& command, const char* name, std::optional<T>& flag, const char* help) {
  AddText(command, name, help, [&flag, name](const std::string& text) {
    try {
      flag = FlagCodec::Read(JsonDocument::Parse(JsonQuote(text))->root());
    } catch (const BadInput& error) {
      throw CLI::ValidationError(name, error.problem());
    }
  });
}

void AddMachineFlags(CLI::App& command, MachineOptions& options) {
  CLI::App& group = *command.add_option_group("What a preset or a machine's file leaves open");
  AddOptional(group, "--gpu", options.gpu, "The GPUs' model, such as H100");
  AddOptional(group, "--tpu", options.tpu, "The TPUs' generation, such as v5e");
  AddOptional(group, "--hosts", options.hosts, "How many such GPU hosts there are");
  AddAsKey<EnumCodec<NetworkShape, kNetworkShapeNames>>(group, "--network", options.network,
                                                        "rail or fat_tree");
  AddOptional(group, "--oversubscription", options.oversubscription,
              "Of leaf switches (default: 1)");
  AddOptional(group, "--hosts-per-leaf", options.hosts_per_leaf,
              "Default: as many as fill 32 ports");
  AddAsKey<BandwidthCodec>(group, "--nic-bandwidth", options.nic_bandwidth, "Such as 400Gb/s");
  group.add_flag_function(
      "--nvswitch,!--no-nvswitch", [&options](int64_t count) { options.nvswitch = count > 0; },
      "Whether an NVSwitch joins GPUs whose links are not listed");
  AddOptional(group, "--gpus-per-task", options.gpus_per_task, "For a TF_CONFIG (default: 0)");
}

void AddTopologyFlags(CLI::App& topology, TopologyFlags& flags) {
  topology.add_option("NAME_OR_FILE", flags.name,
                      "A preset, JSON, a topology file or a machine's printout");
  topology.add_flag("--list", flags.list, "List the presets")->excludes("NAME_OR_FILE");
  topology.add_flag("--json", flags.json,
                    "Print it as a topology file, with every device and link");
  topology.add_option("--route", flags.route, "Print the links between two devices, by id or name")
      ->expected(2)
      ->allow_extra_args(false)
      ->excludes("--json");
  AddOptional(topology, "--svg", flags.svg_file, "Draw it in this file");
  AddMachineFlags(topology, flags.options);
}

void AddHloFlags(CLI::App& hlo, HloFlags& flags) {
  hlo.add_option("FILE", flags.file, "The text of jax.jit(f).lower(...).compile().as_text()")
      ->required();
  hlo.add_option("--topology", flags.topologies,
                 "A preset, a file or JSON. Give several to compare them")
      ->required();
  AddOptional(hlo, "--slices", flags.slices, "How many of that TPU slice there are");
  AddOptional(hlo, "--mesh", flags.mesh, "Order devices as JAX does for this mesh, such as 16,4");
  AddOptional(hlo, "--dcn-mesh", flags.dcn_mesh,
              "How slices are arranged; --mesh is then that of each")
      ->needs("--mesh");
  hlo.add_flag("--allow-split-physical-axes", flags.split_axes, "As JAX's option")->needs("--mesh");
  hlo.add_flag("--undo-widening", flags.undo_widening,
               "Take f32 arrays that the CPU compiler widened as bf16");
  hlo.add_flag("--overlap", flags.overlap, "Run collectives beside independent compute");
  hlo.add_option("--trip-count", flags.trip_counts, "NAME=N, for a loop whose count is not known")
      ->allow_extra_args(false);
  hlo.add_option("--branch", flags.branches, "NAME=N, for a conditional")->allow_extra_args(false);
  hlo.add_flag("--json", flags.json, "Print the whole answer, one line for each topology");
  AddMachineFlags(hlo, flags.options);
}

void AddCalibrateFlags(CLI::App& calibrate, CalibrateFlags& flags) {
  calibrate.add_option("FILE", flags.paths, "nccl-tests logs, or timings in JSON Lines")
      ->required();
  AddOptional(calibrate, "--topology", flags.options.topology,
              "The machine (default: what the files say)");
  AddAsKey<EnumCodec<CollectiveOp, kCollectiveNames>>(calibrate, "--op", flags.options.op,
                                                      "The collective of a log that does not say");
  AddOptional(calibrate, "--machine", flags.machine,
              "Use only the timings of the topology with this name");
  AddOptional(calibrate, "-o,--out", flags.out_file, "Write the fitted topology to this file");
  calibrate.add_flag("--fresh", flags.fresh,
                     "Fit from the default figures, and not from the topology's");
  calibrate
      .add_option("--leave-out", flags.leave_out,
                  "Also predict each series, or each group size, from a fit without it")
      ->check(CLI::IsMember({"series", "size"}));
  calibrate.add_flag("--no-fit", flags.no_fit, "Only compare with the topology as it is")
      ->excludes("--out", "--fresh", "--leave-out");
  calibrate.add_flag("--brief", flags.brief, "Print only the mean errors");
  AddOptional(calibrate, "--max-error", flags.max_error, "Fail above this mean error, in percent");
  AddOptional(calibrate, "--max-large-error", flags.max_large_error,
              "The same for sizes from 16 MiB");
  AddOptional(calibrate, "--svg", flags.svg_file, "Plot measured and simulated times in this file");
  AddMachineFlags(calibrate, flags.options.machine);
}

int Dispatch(std::vector<std::string> arguments, const Console& console) {
  CLI::App app("Simulates CPU, GPU and TPU clusters, and checks scenarios against them.", "podsim");
  app.set_version_flag("--version", "podsim " PODSIM_VERSION);
  app.require_subcommand(0, 1);
  app.footer("Exit status: 0 all passed, 1 a check failed, 2 bad input or usage.");

  RunFlags flags;
  CLI::App* run = app.add_subcommand("run", "Run scenario files");
  AddRunFlags(*run, flags);
  TopologyFlags topology_flags;
  CLI::App* topology = app.add_subcommand("topology", "Describe a topology");
  AddTopologyFlags(*topology, topology_flags);
  HloFlags hlo_flags;
  CLI::App* hlo =
      app.add_subcommand("hlo", "Give the step time and memory of a compiled XLA program");
  AddHloFlags(*hlo, hlo_flags);
  CalibrateFlags calibrate_flags;
  CLI::App* calibrate = app.add_subcommand(
      "calibrate", "Compare with measured collectives, and fit a topology to them");
  AddCalibrateFlags(*calibrate, calibrate_flags);
  CLI::App* serve = app.add_subcommand("serve", "Answer one scenario a line on standard input");
  CLI::App* schema = app.add_subcommand("schema", "Print a JSON Schema of scenario files");

  try {
    std::reverse(arguments.begin(), arguments.end());
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error, console.out, console.err) == 0 ? kExitPassed : kExitBadInput;
  }
  if (run->parsed()) return RunCommand(flags, console);
  if (topology->parsed()) return TopologyCommand(topology_flags, console);
  if (hlo->parsed()) return HloCommand(hlo_flags, console);
  if (calibrate->parsed()) return CalibrateCommand(calibrate_flags, console);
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
