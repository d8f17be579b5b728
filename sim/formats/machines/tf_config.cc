// The JSON that TensorFlow's distributed strategies read from the variable TF_CONFIG.

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/machines/importers.h"
#include "podsim/sim/formats/support/printout.h"
#include "podsim/sim/model/device_name.h"
#include "podsim/sim/topology/hardware/gpu_host.h"
#include "podsim/sim/topology/machine_options.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

// An index may be written as a string, and must be where it is a key.
int TaskNumber(Json json, std::optional<std::string_view> text) {
  const int64_t number = text ? ParseInt(*text).value_or(-1) : json.AsInt();
  if (number < 0 || number > limits::kDeviceId)
    json.Fail("a task's index is a whole number from 0");
  return static_cast<int>(number);
}

// TensorFlow lists jobs by name. A job is a list of addresses, or an object of them by index.
std::set<std::pair<std::string, int>> TasksOf(Json cluster) {
  std::set<std::pair<std::string, int>> tasks;
  for (const Json job : UniqueMembers(cluster)) {
    if (!IsDeviceNameWord(job.key())) job.Fail("this cannot be the name of a job");
    int position = 0;
    for (const Json address : job.is_object() ? job : job.Elements()) {
      if (!address.is_string()) address.FailExpecting("an address");
      tasks.emplace(job.key(), job.is_object() ? TaskNumber(address, address.key()) : position);
      ++position;
    }
  }
  if (tasks.empty()) cluster.Fail("the cluster has no task");
  return tasks;
}

// The task that the config was written for. Empty if it names none in the cluster.
std::string LocalHostOf(Json config, const std::set<std::pair<std::string, int>>& tasks) {
  const std::optional<Json> own = config.Find("task");
  if (!own || !own->Find("type")) return "";
  const std::string job((*own)["type"].AsString());
  int task = 0;
  if (const std::optional<Json> index = own->Find("index"))
    task = TaskNumber(*index, index->is_string() ? std::optional(index->AsString()) : std::nullopt);
  if (tasks.contains({job, task})) return DeviceName{job, 0, task}.ToString();
  // An evaluator alone may stand outside the cluster.
  if (job == "evaluator") return "";
  own->Fail(Cat("the cluster has no task ", task, " in a job ", Quoted(job)));
}

}  // namespace

std::optional<TopologySpec> ImportTfConfig(Printout& printout) {
  const std::string& text = printout.text();
  const size_t open = text.find('{');
  if (open == std::string::npos || text.find("cluster", open) == std::string::npos)
    return std::nullopt;
  if (text.find("\"cluster\"") == std::string::npos) {
    if (text.find("'cluster'") == std::string::npos) return std::nullopt;
    printout.Fail(
        printout.LineAt(open),
        "this is a TF_CONFIG as Python prints a dict, and not JSON. Save json.dumps() of it.");
  }
  // A shell's `export TF_CONFIG='...'` may stand around it.
  const size_t close = text.rfind('}');
  const auto document =
      JsonDocument::Parse(text.substr(open, close == std::string::npos ? close : close + 1 - open),
                          {printout.file(), printout.LineAt(open)});
  const Json config = document->root();
  const std::set<std::pair<std::string, int>> tasks = TasksOf(config["cluster"]);

  printout.TakesOnly({"gpus_per_task", "gpu"}, "a TF_CONFIG");
  const MachineOptions& options = printout.options();
  const int gpus = options.gpus_per_task.value_or(options.gpu ? 1 : 0);
  if (!options.gpus_per_task)
    printout.Assume(Cat("A TF_CONFIG lists no devices, so each task has a CPU and ",
                        Counted(gpus, "GPU"), ". Set 'gpus_per_task' to change that."));
  if (tasks.size() > 1)
    printout.Assume("The tasks are taken to be on separate hosts, joined by the default network.");
  if (std::ssize(tasks) * (1 + gpus) > limits::kDevices)
    config.Fail(Cat("that is more devices than the limit of ", limits::kDevices));
  DeviceSpec gpu = options.gpu ? DeviceOf(GpuNamed(*options.gpu)) : DeviceSpec();
  TopologySpec spec{.ordering = gpus > 0 ? Ordering::kNccl : Ordering::kFree};
  for (const auto& [job, task] : tasks) {
    spec.devices.push_back({.name = {job, 0, task, "CPU", 0}});
    if (job == "ps") continue;
    for (int i = 0; i < gpus; ++i) {
      gpu.name = {job, 0, task, "GPU", i};
      spec.devices.push_back(gpu);
    }
    // Each host is an NVLink domain of its own, which JAX calls a slice.
    ++gpu.slice;
  }

  spec.local_host = LocalHostOf(config, tasks);
  return spec;
}

}  // namespace podsim
