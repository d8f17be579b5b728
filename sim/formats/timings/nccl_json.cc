// The JSON that nccl-tests writes, as its src/util.cu lays it out.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/timings/nccl_log.h"

namespace podsim {
namespace {

// "devices" has only the first rank of each process. Its others follow on the next devices.
void ReadJsonRanks(Json config, NcclRun& run) {
  constexpr int kMostOfProcess = 1024;
  using Number = RangeCodec<0, limits::kDevices>;
  const std::optional<Json> devices = config.Given("devices");
  if (!devices) return;
  const int per_process = RangeCodec<1, kMostOfProcess>::Read(config["nthreads"]) *
                          RangeCodec<1, kMostOfProcess>::Read(config["ngpus"]);
  for (const Json device : devices->Elements()) {
    if (const std::optional<Json> group = device.Given("group"); group && group->AsInt() != 0)
      RequireOneGroup(group->AsInt(), group->Locate());
    const int rank = Number::Read(device["rank"]);
    const int first_device = Number::Read(device["device"]);
    const bool is_first_of_process = rank % per_process == 0;
    const int count = is_first_of_process ? per_process : 1;
    if (rank + count > limits::kDevices)
      device.Fail(Cat("there are more ranks than the limit of ", limits::kDevices));
    for (int i = 0; i < count; ++i)
      run.ranks[rank + i] = {std::string(device["hostname"].AsString()), first_device + i};
    run.gpu = Trim(device["device_info"].AsString());
  }
}

void ReadJsonResult(Json result, NcclRun& run, std::vector<std::string>& notes) {
  const int64_t bytes = result["size"].AsInt();
  if (bytes <= 0) return;
  const std::optional<Json> timing = result.Given("out_of_place");
  if (timing && timing->Find("cpu_time")) {
    timing->Fail("this run reports the CPU's time (--report_cputime), and podsim needs the GPU's");
  }
  // A value that is not a number is written as "nan".
  const auto has_number = [&](std::string_view key) { return (*timing)[key].is_number(); };
  const bool has_numbers =
      timing && has_number("time") && has_number("alg_bw") && has_number("bus_bw");
  if (!has_numbers || (*timing)["time"].AsDouble() < NcclRun::kLeastMicroseconds) {
    notes.push_back(Cat(result.Locate().ToString(), ": passed over ", result.Path(),
                        ", which has no out-of-place time"));
    return;
  }
  const Json root = result["root"];
  run.rows.push_back(
      {.place = result.Locate(),
       .bytes = bytes,
       .microseconds = (*timing)["time"].AsDouble(),
       .algorithm_bandwidth = (*timing)["alg_bw"].AsDouble(),
       .bus_bandwidth = (*timing)["bus_bw"].AsDouble(),
       .root = root.is_string() ? ParseInt(Trim(root.AsString())).value_or(-1) : root.AsInt()});
  const std::string_view redop = result["redop"].AsString();
  run.reduces = !redop.empty() && redop != "none";
}

}  // namespace

bool IsNcclJson(std::string_view text) {
  const auto has = [&](std::string_view key) { return text.find(key) != std::string_view::npos; };
  return Trim(text).starts_with('{') && has(R"("nccl_version")") && has(R"("config")") &&
         has(R"("results")");
}

NcclRun ReadNcclJson(const std::string& text, const std::string& file,
                     std::vector<std::string>& notes) {
  const auto document = JsonDocument::Parse(text, {file});
  const Json root = document->root();
  NcclRun run;
  if (const std::optional<Json> arguments = root.Given("args"); arguments && arguments->At(0))
    run.program = NcclProgramIn(arguments->At(0)->AsString());
  ReadJsonRanks(root["config"], run);
  for (const Json result : root["results"].Elements()) ReadJsonResult(result, run, notes);
  return run;
}

}  // namespace podsim
