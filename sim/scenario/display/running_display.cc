#include "podsim/sim/scenario/display/running_display.h"

#include <algorithm>
#include <chrono>
#include <map>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/scenario/display/hlo_display.h"
#include "podsim/sim/scenario/steps/op_cost_fields.h"

namespace podsim {
namespace {

std::string TimeAndTrust(Json answer) {
  std::string time = TimeOf(answer["time_ns"]);
  if (answer["calibrated"].AsBool()) return time;
  const std::optional<Json> parts = answer.Find("calibration");
  const bool is_partly = parts && std::ranges::count(Read<Keyed<bool>>(*parts), true,
                                                     &std::pair<std::string, bool>::second) > 0;
  return is_partly ? Cat(time, " (calibrated: ", CalibratedPartsOf(answer), ")")
                   : Cat(time, " (uncalibrated)");
}

void AddBusiestLink(const Answered& answered, TextTable& table) {
  const Json link = answered.answer["busiest_link"];
  if (link.is_null()) return;
  table.Add(
      {"busiest link",
       Cat(answered.ShortName(link["from"]), " -> ", answered.ShortName(link["to"]), ": ",
           FormatBytes(link["bytes"].AsInt()), ", ", link["busy_percent"].AsInt(), "% busy")});
}

// One row for each distinct list of cells, with the ids that have it.
class RowsByDevices {
 public:
  void Add(int id, std::vector<std::string> cells) { rows_[std::move(cells)].push_back(id); }

  std::string ToString(std::vector<std::string> heading) const {
    std::map<std::vector<int>, std::vector<std::string>> by_ids;
    for (const auto& [cells, ids] : rows_) by_ids[ids] = cells;
    TextTable table(std::move(heading));
    for (auto& [ids, cells] : by_ids) {
      cells.insert(cells.begin(), Ranges(ids));
      table.Add(std::move(cells));
    }
    return table.ToString();
  }

 private:
  std::map<std::vector<std::string>, std::vector<int>> rows_;
};

std::string DisplayGraphRun(const Answered& answered) {
  const Json answer = answered.answer;
  std::string text = Cat("finished after ", AtLeast(answer), TimeAndTrust(answer), ", in at most ",
                         FormatBytes(answer["max_memory"].AsInt()), " a device\n");
  if (const std::vector<std::string> uncosted = UncostedOpsOf(answer); !uncosted.empty())
    Append(text, "no cost is known for ", ListSome(uncosted), "; give it in \"op_costs\"\n");
  if (answer.Find("checked"))
    Append(text, "as on one device: ", Counted(answer["checked"].AsInt(), "tensor"), "\n");
  TextTable outputs({"fetch", "type", "values"});
  for (const Json output : answer["outputs"]) {
    outputs.Add({std::string(output.key()),
                 Cat(output["dtype"].AsString(), Preview(output["shape"])),
                 output.Find("values") ? Preview(output["values"]) : ""});
  }
  TextTable path({"critical path", "kind", "device", "starts", "takes"});
  for (const Json step : answer["critical_path"]) {
    path.Add(
        {std::string(step["node"].AsString()), std::string(step["kind"].AsString()),
         answered.ShortName(step["device"]), TimeOf(step["start_ns"]),
         FormatTime(std::chrono::nanoseconds(step["end_ns"].AsInt() - step["start_ns"].AsInt()))});
  }
  Append(text, answer["outputs"].size() > 0 ? outputs.ToString() : "",
         answer["critical_path"].size() > 0 ? path.ToString() : "");
  for (const Json op : answer["shape_only_ops"]) {
    Append(text,
           "without values: ", Counted(op["count"].AsInt(), Cat(op["op"].AsString(), " node")),
           ", such as ", Quoted(op["node"].AsString()), ": ", op["why"].AsString(), "\n");
  }
  return text;
}

}  // namespace

std::string DisplayCollective(const Answered& answered) {
  const Json answer = answered.answer;
  TextTable table;
  table.Add({"time", TimeAndTrust(answer)});
  table.Add({"algorithm", std::string(answer["algorithm"].AsString())});
  table.Add({"bus bandwidth", FormatBandwidth(answer["bus_bandwidth"].AsDouble())});
  AddBusiestLink(answered, table);
  if (!answer.Find("outputs")) return table.ToString();
  RowsByDevices outputs;
  int id = -1;
  for (const Json output : answer["outputs"]) {
    ++id;
    if (output.is_null()) continue;
    outputs.Add(id, {Cat(output["dtype"].AsString(), Preview(output["shape"])),
                     output.Find("values") ? Preview(output["values"]) : ""});
  }
  return table.ToString() + outputs.ToString({"devices", "output", "values"});
}

std::string DisplayReshard(const Answered& answered) {
  TextTable table;
  table.Add({"time", TimeAndTrust(answered.answer)});
  table.Add({"moved", FormatBytes(answered.answer["bytes_moved"].AsInt())});
  AddBusiestLink(answered, table);
  return table.ToString() + DisplayTiles(answered);
}

std::string DisplayRun(const Answered& answered) {
  if (answered.step.Find("hlo")) return DisplayHlo(answered.answer);
  if (answered.answer.Find("critical_path")) return DisplayGraphRun(answered);
  const Json answer = answered.answer;
  std::array columns = {answer["compute_ns"].begin(), answer["transfer_ns"].begin(),
                        answer["wait_ns"].begin(), answer["peak_memory"].begin()};
  RowsByDevices rows;
  for (const int id : answered.topology.ids()) {
    rows.Add(id, {TimeOf(*columns[0]), TimeOf(*columns[1]), TimeOf(*columns[2]),
                  FormatBytes((*columns[3]).AsInt())});
    for (Json::Iterator& column : columns) ++column;
  }
  return Cat("finished after ", TimeAndTrust(answer), "\n",
             rows.ToString({"devices", "compute", "transfer", "waiting for peers", "peak memory"}));
}

}  // namespace podsim
