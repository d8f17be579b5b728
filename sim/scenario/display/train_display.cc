#include "podsim/sim/scenario/display/train_display.h"

#include "absl/strings/str_format.h"

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/scenario/display/display.h"

namespace podsim {
namespace {

// Such as "dp 32, tp 8, pp 4".
std::string DegreesOf(Json layout) {
  std::vector<std::string> degrees = {Cat("dp ", layout["dp"].AsInt())};
  for (const char* axis : {"tp", "pp", "cp", "ep", "dp_replicate"}) {
    if (layout[axis].AsInt() > 1) degrees.push_back(Cat(axis, " ", layout[axis].AsInt()));
  }
  return Join(degrees);
}

std::string ChoicesOf(Json layout) {
  std::vector<std::string> choices = {Cat("micro_batch ", layout["micro_batch"].AsInt())};
  if (layout["pp"].AsInt() > 1) choices.emplace_back(layout["schedule"].AsString());
  if (layout["interleave"].AsInt() > 1)
    choices.push_back(Cat("interleave ", layout["interleave"].AsInt()));
  for (const char* choice : {"sharding", "recompute"}) {
    if (layout.Find(choice)) choices.push_back(Cat(choice, " ", layout[choice].AsString()));
  }
  for (const char* flag : {"sequence_parallel", "overlap", "tp_overlap"}) {
    if (layout[flag].AsBool()) choices.emplace_back(flag);
  }
  return Join(choices);
}

std::string PeakMemoryOf(Json answer) {
  const Json memory = answer["memory"];
  std::string text = FormatBytes(memory["peak_bytes"].AsInt());
  if (memory.Given("capacity")) Append(text, " of ", FormatBytes(memory["capacity"].AsInt()));
  if (answer["layout"]["pp"].AsInt() > 1) Append(text, ", on stage ", memory["stage"].AsInt());
  return memory["fits"].AsBool() ? text : Cat(text, ": DOES NOT FIT");
}

}  // namespace

std::string DisplayTraining(Json answer) {
  const Json parts = answer["breakdown"];
  const Json busiest = answer["busiest_device"];
  const auto bytes = [&](const char* key) { return FormatBytes(answer["memory"][key].AsInt()); };
  constexpr double kBillion = 1e9;
  TextTable table;
  table.Add({"step time", TimeOf(answer["time_ns"])});
  table.Add({"", Cat(TimeOf(parts["compute_ns"]), " compute, ", TimeOf(parts["communication_ns"]),
                     " exposed communication, ", TimeOf(parts["waiting_ns"]), " waiting")});
  table.Add({"most compute",
             Cat(TimeOf(busiest["product_ns"]), " products, ", TimeOf(busiest["attention_ns"]),
                 " attention, ", TimeOf(busiest["elementwise_ns"]), " element-wise, ",
                 TimeOf(busiest["launch_gap_ns"]), " launch gaps")});
  table.Add({"throughput",
             absl::StrFormat("%d tokens/s, %.1f%% MFU, %.1f%% utilisation",
                             answer["tokens_per_second"].AsInt(), answer["mfu_percent"].AsDouble(),
                             answer["utilization_percent"].AsDouble())});
  table.Add({"peak memory", PeakMemoryOf(answer)});
  table.Add({"", Cat(bytes("weight_bytes"), " weights, ", bytes("gradient_bytes"), " gradients, ",
                     bytes("optimizer_bytes"), " optimizer, ", bytes("activation_bytes"),
                     " activations")});
  table.Add({"layout", absl::StrFormat("%.4g billion parameters on %s",
                                       answer["parameters"].AsDouble() / kBillion,
                                       DegreesOf(answer["layout"]))});
  table.Add({"", ChoicesOf(answer["layout"])});
  table.Add({"calibrated", CalibratedPartsOf(answer)});
  return table.ToString();
}

}  // namespace podsim
