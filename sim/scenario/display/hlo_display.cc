#include "podsim/sim/scenario/display/hlo_display.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/str_format.h"

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/scenario/display/display.h"
#include "podsim/sim/scenario/steps/op_cost_fields.h"
#include "podsim/sim/scenario/steps/readings.h"

namespace podsim {
namespace {

constexpr size_t kMostShown = 8;

std::string BytesOf(Json bytes) { return FormatBytes(bytes.AsInt()); }
std::string TextOf(Json text) { return std::string(text.AsString()); }

void AddFigures(Json answer, TextTable& table) {
  const Json parts = answer["breakdown"];
  const Json memory = answer["memory"];
  table.Add({"step time", HloStepTime(answer)});
  table.Add({"", Cat(TimeOf(parts["compute_ns"]), " compute, ", TimeOf(parts["communication_ns"]),
                     " exposed communication, ", TimeOf(parts["waiting_ns"]), " waiting")});
  table.Add({"arithmetic",
             absl::StrFormat("%.4g FLOP a device, %.1f%% utilisation, %.1f%% MFU",
                             answer["flops"].AsDouble(), answer["utilization_percent"].AsDouble(),
                             answer["mfu_percent"].AsDouble())});
  table.Add({"peak memory", HloPeakMemory(answer)});
  table.Add(
      {"", Cat(BytesOf(memory["argument_bytes"]), " arguments, ", BytesOf(memory["output_bytes"]),
               " outputs (", BytesOf(memory["donated_bytes"]), " donated), ",
               BytesOf(memory["temporary_bytes"]), " temporaries")});
}

std::string Summary(Json answer) {
  TextTable table;
  if (!answer.Find("readings")) AddFigures(answer, table);
  for (const Reading& reading : ReadingsOf(answer)) {
    table.Add({"reading", Cat("with ", reading.name)});
    AddFigures(reading.answer->root(), table);
    table.Add({"", ""});
  }
  table.Add({"calibrated", CalibratedPartsOf(answer)});
  table.Add({"device order", HloDeviceOrder(answer)});
  return table.ToString();
}

std::string Buffers(Json answer) {
  const Json buffers = answer["memory"]["largest_buffers"];
  TextTable table({answer.Find("readings") ? "at the peak, if fused" : "at the peak", "size",
                   "type", "role", "source"});
  for (size_t i = 0; i < std::min(buffers.size(), kMostShown); ++i) {
    const Json buffer = *buffers.At(i);
    const bool is_padded = buffer["bytes"].AsInt() > buffer["unpadded_bytes"].AsInt();
    table.Add({TextOf(buffer["name"]),
               Cat(BytesOf(buffer["bytes"]),
                   is_padded ? Cat(" (", BytesOf(buffer["unpadded_bytes"]), " unpadded)") : ""),
               TextOf(buffer["type"]), TextOf(buffer["role"]), TextOf(buffer["source"])});
  }
  return buffers.size() == 0 ? "" : "\n" + table.ToString();
}

std::string Collectives(Json list) {
  std::vector<Json> calls = Read<std::vector<Json>>(list);
  std::stable_sort(calls.begin(), calls.end(),
                   [](Json a, Json b) { return a["time_ns"].AsInt() > b["time_ns"].AsInt(); });
  TextTable table({"collective", "size", "group", "calls", "time", "links", "source"});
  for (const Json call : absl::MakeConstSpan(calls).subspan(0, kMostShown)) {
    std::vector<std::string> links;
    for (const char* kind : {"fabric", "pcie", "network"}) {
      if (call.Find("links") && call["links"][kind].AsInt() > 0)
        links.push_back(Cat(call["links"][kind].AsInt(), " ", kind));
    }
    const std::string name = TextOf(call["name"]);
    table.Add({name.starts_with(call["op"].AsString())
                   ? name
                   : Cat(name, " (", call["op"].AsString(), ")"),
               BytesOf(call["bytes"]), Cat(call["group_size"].AsInt()), Cat(call["calls"].AsInt()),
               TimeOf(call["time_ns"]), Join(links), TextOf(call["source"])});
  }
  if (calls.empty()) return "";
  return Cat("\n", table.ToString(),
             calls.size() > kMostShown
                 ? Cat("and ", calls.size() - kMostShown, " more, which --json lists\n")
                 : "");
}

std::string ShapeOnlyOps(Json ops) {
  TextTable table({"without values", "count", "timed by", "first line"});
  for (const Json op : ops)
    table.Add(
        {TextOf(op["op"]), Cat(op["count"].AsInt()), TextOf(op["cost"]), Cat(op["line"].AsInt())});
  return ops.size() == 0 ? "" : "\n" + table.ToString();
}

std::string Outputs(Json outputs) {
  TextTable table({"device", "result", "values"});
  bool has_values = false;
  int device = 0;
  for (const Json results : outputs) {
    for (const Json result : results) {
      has_values |= result.Find("values").has_value();
      table.Add({Cat(device), Cat(result["dtype"].AsString(), Preview(result["shape"])),
                 result.Find("values") ? Preview(result["values"]) : ""});
    }
    ++device;
  }
  return has_values ? "\n" + table.ToString() : "";
}

}  // namespace

std::string HloStepTime(Json answer) { return Cat(AtLeast(answer), TimeOf(answer["time_ns"])); }

std::string HloPeakMemory(Json answer) {
  const Json memory = answer["memory"];
  std::string text = BytesOf(memory["peak_bytes"]);
  if (memory.Given("capacity")) Append(text, " of ", BytesOf(memory["capacity"]));
  if (memory.Given("on_chip_capacity"))
    Append(text, ", and on the chip ", BytesOf(memory["on_chip_bytes"]), " of ",
           BytesOf(memory["on_chip_capacity"]));
  return memory["fits"].AsBool() ? text : Cat(text, ": DOES NOT FIT");
}

std::string HloDeviceOrder(Json answer) {
  return Ranges(Read<std::vector<int>>(answer["device_order"]));
}

std::string HloNotes(Json answer, const HloOptionNames& names) {
  std::string text;
  if (const std::vector<std::string> ops = UncostedOpsOf(answer); !ops.empty())
    Append(text, "note: The time is a lower bound, since podsim does not know the cost of ",
           ListSome(ops), ". ", names.op_costs, " gives it.\n");
  for (const Json note : answer["notes"]) Append(text, "note: ", note.AsString(), "\n");
  return text;
}

std::string DisplayHlo(Json answer, const HloOptionNames& names) {
  return Cat(Summary(answer), Outputs(answer["outputs"]), Buffers(answer),
             Collectives(answer["collectives"]), ShapeOnlyOps(answer["shape_only_ops"]), "\n",
             HloNotes(answer, names));
}

}  // namespace podsim
