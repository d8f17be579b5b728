// `podsim hlo`: the `run` step on one module, for each of some topologies.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"

#include "podsim/fakes/fake_device.h"
#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/refusal_details.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/hlo_file.h"
#include "podsim/sim/formats/topology_file.h"
#include "podsim/sim/hlo/hlo_module.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/scenario/display/display.h"
#include "podsim/sim/scenario/display/hlo_display.h"
#include "podsim/sim/scenario/steps/hlo_step.h"
#include "podsim/sim/scenario/steps/readings.h"
#include "podsim/sim/scenario/steps/step.h"
#include "podsim/sim/topology/topology.h"
#include "podsim/sim/tpu/create_mesh.h"
#include "podsim/tools/cli/commands.h"

namespace podsim {
namespace {

constexpr HloOptionNames kHloFlagNames = {.memory_fraction = "--memory-fraction",
                                          .as_compiled = "--as-compiled",
                                          .attention = "--attention",
                                          .op_costs = "--op-cost"};

// "16,4", "16x4" or "data=16,model=4".
Shape ParseSizes(std::string_view flag, std::string_view text) {
  Shape sizes;
  const bool has_commas_or_names = text.find_first_of(",=") != std::string_view::npos;
  for (const std::string_view part : Split(text, has_commas_or_names ? ',' : 'x')) {
    const std::optional<int64_t> size = ParseInt(Trim(part.substr(part.find('=') + 1)));
    if (!size) throw BadInput(Cat(flag, ": ", Quoted(text), " is no list of sizes, such as 16,4"));
    sizes.push_back(*size);
  }
  return sizes;
}

Keyed<int64_t> ParseChoices(std::string_view flag, const std::vector<std::string>& texts) {
  Keyed<int64_t> choices;
  for (const std::string& text : texts) {
    const size_t sign = text.find('=');
    const std::optional<int64_t> number =
        sign == std::string::npos ? std::nullopt : ParseInt(text.substr(sign + 1));
    if (!number) throw BadInput(Cat(flag, ": ", Quoted(text), " is not NAME=NUMBER"));
    choices.emplace_back(text.substr(0, sign), *number);
  }
  return choices;
}

OpCosts ParseOpCosts(const std::vector<std::string>& texts) {
  OpCosts costs;
  for (const std::string& text : texts) {
    const size_t sign = text.rfind('=');
    const absl::StatusOr<double> nanoseconds =
        ParseQuantity(text.substr(sign + 1), QuantityKind::kTime);
    if (sign == std::string::npos || !nanoseconds.ok())
      throw BadInput(Cat("--op-cost: ", Quoted(text), " is not NAME=TIME, such as my_kernel=2ms"));
    constexpr double kPicosecondsANanosecond = 1000;
    costs[text.substr(0, sign)].time =
        Duration(SaturatingRound(*nanoseconds * kPicosecondsANanosecond));
  }
  return costs;
}

HloInput InputOf(const HloFlags& flags) {
  HloInput input{.hlo = flags.file,
                 .trip_counts = ParseChoices("--trip-count", flags.trip_counts),
                 .branches = ParseChoices("--branch", flags.branches),
                 .undo_widening = flags.undo_widening,
                 .overlap = flags.overlap,
                 .as_compiled = flags.as_compiled,
                 .attention = flags.attention,
                 .check_memory = false};
  input.op_costs = ParseOpCosts(flags.op_costs);
  if (!flags.json) input.option_names = kHloFlagNames;
  if (flags.memory_fraction) input.memory_fraction = *flags.memory_fraction;
  if (!flags.mesh) return input;
  MeshOptions mesh{.shape = ParseSizes("--mesh", *flags.mesh),
                   .allow_split_physical_axes = flags.split_axes};
  if (flags.dcn_mesh) mesh.dcn_shape = ParseSizes("--dcn-mesh", *flags.dcn_mesh);
  input.device_order = mesh;
  return input;
}

Topology TopologyOf(const HloFlags& flags, const std::string& name) {
  const bool is_multislice_tpu = flags.dcn_mesh && name.starts_with("tpu-");
  const int64_t implied =
      is_multislice_tpu ? Product(ParseSizes("--dcn-mesh", *flags.dcn_mesh)) : 1;
  return LoadSlices(name, flags.slices.value_or(implied), flags.options);
}

std::string OrderOrigin(const HloFlags& flags) {
  if (!flags.mesh)
    return "The device order is that of the ids. --mesh gives the order of JAX's mesh.\n";
  return Cat("The device order is that of ",
             flags.dcn_mesh ? "create_hybrid_device_mesh" : "create_device_mesh",
             ". Other axis sizes need a module of their own.\n");
}

std::string MessageWithFlags(const absl::Status& refusal) {
  std::string message = MessageWithoutHint(refusal);
  if (const std::optional<Hint> hint = HintOf(refusal)) {
    std::string flag = hint->option;
    std::ranges::replace(flag, '_', '-');
    Append(message, "\n  ", hint->advice, ", or give --", flag, ".");
  }
  return message;
}

void CheckMemoryFraction(const HloFlags& flags) {
  if (!flags.memory_fraction) return;
  for (const std::string& name : flags.topologies) {
    const Topology topology = TopologyOf(flags, name);
    for (const int device : topology.numbered()) {
      if (topology.device(device).type() == "GPU") return;
    }
  }
  throw BadInput(Cat("--memory-fraction is a share of a GPU's memory, and there is no GPU in ",
                     Join(flags.topologies)));
}

class Comparison {
 public:
  void Add(const std::string& name, Json answer) {
    if (!answer.Find("readings")) AddRow(name, answer);
    for (const Reading& reading : ReadingsOf(answer))
      AddRow(Cat(name, ", ", reading.name), reading.answer->root());
    orders_.Add({name, CalibratedPartsOf(answer), HloDeviceOrder(answer)});
    const std::string notes =
        HloNotes(answer, kHloFlagNames) + DisplayNotes(answer, /*with_warnings=*/true);
    for (const std::string_view line : Split(notes, '\n')) {
      if (notes_.find(line) == std::string::npos) Append(notes_, line, "\n");
    }
  }

  std::string ToString() const {
    return Cat(table_.ToString(), "\n", orders_.ToString(), "\n", notes_);
  }

 private:
  void AddRow(const std::string& name, Json answer) {
    const Json parts = answer["breakdown"];
    const auto time = [&](const char* key) {
      return FormatTime(std::chrono::nanoseconds(parts[key].AsInt()));
    };
    table_.Add(
        {name, HloStepTime(answer), time("compute_ns"), time("communication_ns"),
         time("waiting_ns"), absl::StrFormat("%.1f%%", answer["utilization_percent"].AsDouble()),
         absl::StrFormat("%.1f%%", answer["mfu_percent"].AsDouble()), HloPeakMemory(answer)});
  }

  TextTable table_{{"topology", "step time", "compute", "communication", "waiting", "utilisation",
                    "MFU", "peak memory"}};
  TextTable orders_{{"topology", "calibrated", "device order"}};
  std::string notes_;
};

}  // namespace

int HloCommand(const HloFlags& flags, const Console& console) {
  const HloInput input = InputOf(flags);
  CheckMemoryFraction(flags);
  if (const absl::StatusOr<HloModule> module = LoadHlo(flags.file); !module.ok())
    throw BadInput(std::string(module.status().message()));
  Comparison comparison;
  int answered = 0;
  bool is_any_too_large = false;

  for (const std::string& name : flags.topologies) {
    StepEffects effects;
    const Graph no_graph;
    const StepContext context{.topology = TopologyOf(flags, name),
                              .graph = no_graph,
                              .devices = &FakeDevices(),
                              .effects = &effects};
    for (const std::string& sentence : context.topology.spec().assumptions)
      console.err << name << ": assumed: " << sentence << '\n';
    JsonWriter out;
    out.BeginObject().Member("topology", name);
    const absl::Status status = AnswerHlo(input, context, out);
    if (!status.ok()) {
      console.err << flags.file << " on " << name << ": " << MessageWithFlags(status) << '\n';
      continue;
    }
    ++answered;
    const std::unique_ptr<JsonDocument> document = JsonDocument::Parse(out.EndObject().Take());
    const Json answer = document->root();
    const std::optional<Json> fits = answer["memory"].Given("fits");
    is_any_too_large |= fits && !fits->AsBool();

    if (flags.json) {
      console.out << document->text() << '\n';
    } else if (flags.topologies.size() == 1) {
      console.out << DisplayHlo(answer, kHloFlagNames)
                  << DisplayNotes(answer, /*with_warnings=*/true);
    } else {
      comparison.Add(name, answer);
    }
  }
  if (answered > 0 && !flags.json)
    console.out << (flags.topologies.size() > 1 ? comparison.ToString() : "") << OrderOrigin(flags);
  return is_any_too_large || answered < std::ssize(flags.topologies) ? kExitFailed : kExitPassed;
}

}  // namespace podsim
