#include "podsim/sim/scenario/display/planning_display.h"

#include <map>

#include "absl/strings/str_format.h"

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

std::string DisplayAxes(Json answer, const std::vector<std::string>& names = {}) {
  if (!answer.Find("axes")) return "";
  TextTable table({"axis", "size", "mean hops", "most hops",
                   Cat("all-reduce of ", FormatBytes(answer["rate_bytes"].AsInt()),
                       answer["calibrated"].AsBool() ? "" : " (uncalibrated)")});
  size_t number = 0;
  for (const Json axis : answer["axes"]) {
    const Json time = axis["all_reduce_ns"];
    table.Add(
        {number < names.size() ? names[number] : Cat(number), Preview(axis["size"]),
         axis["mean_hops"].is_null() ? "-" : absl::StrFormat("%.3g", axis["mean_hops"].AsDouble()),
         axis["most_hops"].is_null() ? "-" : Preview(axis["most_hops"]),
         time.is_null() ? "-" : FormatTime(std::chrono::nanoseconds(time.AsInt()))});
    ++number;
  }
  return table.ToString();
}

constexpr size_t kMostInACell = 8;

std::string Names(Json list) {
  return ListSome(Read<std::vector<std::string>>(list), kMostInACell);
}

std::string Pairs(const Answered& answered, Json members, std::vector<std::string> heading) {
  TextTable table(std::move(heading));
  for (const Json member : members)
    table.Add({std::string(member.key()), member.AsString().starts_with('/')
                                              ? answered.ShortName(member)
                                              : std::string(member.AsString())});
  return members.size() == 0 ? "" : table.ToString();
}

}  // namespace

std::string DisplayDevices(const Answered& answered) {
  TextTable table({"id", "device"});
  auto id = answered.answer["ids"].begin();
  for (const Json device : answered.answer["devices"]) {
    table.Add({(*id).is_null() ? "-" : Preview(*id), std::string(device.AsString())});
    ++id;
  }
  return table.ToString();
}

std::string DisplayPlace(const Answered& answered) {
  TextTable nodes({"node", "device"});
  std::map<std::string_view, std::pair<Json, int>> counts;
  for (const Json node : answered.answer["devices"]) {
    auto& [device, count] = counts.try_emplace(node.AsString(), node, 0).first->second;
    ++count;
    nodes.Add(nodes.is_full() ? std::vector<std::string>()
                              : std::vector{std::string(node.key()), answered.ShortName(node)});
  }
  if (!nodes.is_full()) return nodes.ToString();
  TextTable totals({"device", "nodes"});
  for (const auto& [name, count] : counts) {
    totals.Add({answered.ShortName(count.first), Cat(count.second)});
  }
  return nodes.ToString() + totals.ToString();
}

std::string DisplayPartition(const Answered& answered) {
  TextTable parts({"part", "nodes"});
  for (const Json part : answered.answer["parts"]) {
    parts.Add({std::string(part.key()), Names(part)});
  }
  TextTable transfers({"transfer", "from", "to"});
  for (const Json transfer : answered.answer["transfers"]) {
    transfers.Add({std::string(transfer["tensor"].AsString()), answered.ShortName(transfer["from"]),
                   answered.ShortName(transfer["to"])});
  }
  return parts.ToString() +
         (answered.answer["transfers"].size() == 0 ? "no transfers\n" : transfers.ToString());
}

std::string DisplayAssignment(const Answered& answered) {
  TextTable table({"replica", "core", "device", "host"});
  auto hosts = answered.answer["hosts"].begin();
  int replica = 0;
  for (const Json devices : answered.answer["devices"]) {
    int core = 0;
    for (auto device = devices.begin(), host = (*hosts).begin(); device != devices.end();
         ++device, ++host) {
      table.Add({Cat(replica), Cat(core), answered.ShortName(*device), answered.ShortName(*host)});
      ++core;
    }
    ++hosts;
    ++replica;
  }
  return Cat("compiled on ", answered.ShortName(answered.answer["compilation_device"]), "\n",
             table.ToString(), DisplayAxes(answered.answer, {"replicas", "cores"}));
}

std::string DisplayPlan(const Answered& answered) {
  TextTable table({"replica", "cores, as [x, y, z, core]"});
  int replica = 0;
  for (const Json cores : answered.answer["coords"]) {
    std::vector<std::string> places;
    for (const Json core : cores) places.push_back(FormatJsonLine(core));
    table.Add({Cat(replica), ListSome(places, kMostInACell)});
    ++replica;
  }
  return table.ToString() + DisplayAxes(answered.answer, {"replicas", "cores"});
}

// A row for each run of the last axis.
std::string DisplayMesh(const Answered& answered) {
  const auto shape = Read<Shape>(answered.answer["shape"]);
  const size_t length = shape.empty() ? 1 : shape.back();
  TextTable table;
  std::vector<std::string> row;
  for (const Json id : answered.answer["device_ids"]) {
    row.push_back(Preview(id));
    if (row.size() < length) continue;
    table.Add(row);
    row.clear();
  }
  return Cat("device ids, in the shape ", Bracketed(shape), "\n", table.ToString(),
             DisplayAxes(answered.answer));
}

std::string DisplayClusters(const Answered& answered) {
  TextTable table({"device", "compiled for", "nodes"});
  for (const Json cluster : answered.answer["clusters"])
    table.Add({answered.ShortName(cluster["device"]),
               std::string(cluster["compile_device_type"].AsString()), Names(cluster["nodes"])});
  return (answered.answer["clusters"].size() == 0 ? "no clusters\n" : table.ToString()) +
         Pairs(answered, answered.answer["left_out"], {"left out", "because"});
}

std::string DisplayLayout(const Answered& answered) {
  std::string text = Pairs(answered, answered.answer["formats"], {"node", "format"});
  Append(text, answered.answer["transposes"].size(), " of ",
         Counted(answered.answer["inserted"].AsInt(), "transpose"), " left\n");
  TextTable table;
  for (const Json transpose : answered.answer["transposes"])
    table.Add(
        {std::string(transpose["tensor"].AsString()), Cat("to ", transpose["to"].AsString())});
  return text + table.ToString();
}

std::string DisplayReplicas(const Answered& answered) {
  TextTable table({"replica", "node", "device"});
  int replica = 0;
  for (const Json nodes : answered.answer["replicas"]) {
    for (const Json node : nodes)
      table.Add({Cat(replica), std::string(node.key()), answered.ShortName(node)});
    ++replica;
  }
  return Cat("hoisted: ",
             answered.answer["hoisted"].size() == 0 ? "nothing" : Names(answered.answer["hoisted"]),
             "\n", table.ToString());
}

std::string DisplayRewrite(const Answered& answered) {
  TextTable cores({"logical core", "args"});
  int core = 0;
  for (const Json args : answered.answer["core_args"]) {
    cores.Add({Cat(core), Names(args)});
    ++core;
  }
  TextTable nodes({"node", "op", "device", "inputs"});
  for (const Json node : answered.answer["graph"]) {
    nodes.Add({std::string(node["name"].AsString()), std::string(node["op"].AsString()),
               answered.ShortName(node["device"]),
               ListSome(Read<std::vector<std::string>>(node["inputs"]), 3)});
  }
  return cores.ToString() + nodes.ToString();
}

}  // namespace podsim
