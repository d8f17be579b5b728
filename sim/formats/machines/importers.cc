#include "podsim/sim/formats/machines/importers.h"

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/support/printout.h"
#include "podsim/sim/topology/machine_options.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

bool IsAmdJson(std::string_view contents) {
  const auto has = [&](std::string_view key) {
    return contents.find(key) != std::string_view::npos;
  };
  const bool is_json = Trim(contents).starts_with('{') || Trim(contents).starts_with('[');
  return is_json && (has(R"x("(Topology) )x") || has(R"("link_type":)"));
}

// Says what a file is that no importer took, where that can be told.
[[noreturn]] void FailAsLookAlike(const Printout& printout, std::string_view contents) {
  const auto has = [&](std::string_view mark) {
    return contents.find(mark) != std::string_view::npos;
  };
  if (has(std::string_view("\0", 1)))
    printout.Fail(
        0, "this is neither UTF-8 text nor a binary TopologyProto; save UTF-16 text as UTF-8");
  if (has("NVIDIA-SMI") || has("NVSMI LOG") || has("(UUID: GPU-")) {
    printout.Fail(0,
                  "this is nvidia-smi's list or status of GPUs, which does not say how they are "
                  "joined. Save the output of `nvidia-smi topo -m`.");
  }
  if (has("ROCm System Management Interface") || has("AMD-SMI")) {
    printout.Fail(0,
                  "this is AMD's list or status of GPUs, which does not say how they are joined. "
                  "Save the output of `rocm-smi --showtopo` or `amd-smi topology`.");
  }
  if (has("busbw"))
    printout.Fail(0,
                  "this is an nccl-tests log, which has timings and no topology. Give it to "
                  "`podsim calibrate`.");
  printout.Fail(0,
                "podsim finds no topology in this file. It reads its own JSON, the output of "
                "`nvidia-smi topo -m`, `rocm-smi --showtopo` and `amd-smi topology`, NCCL and RCCL "
                "XML, a jax.devices() printout, a TPU "
                "TopologyProto and a TF_CONFIG.");
}

}  // namespace

bool IsOwnTopology(std::string_view contents, const std::string& file) {
  const std::string_view start = Trim(WithoutByteOrderMark(contents));
  const bool starts_as_json =
      start.starts_with('{') || start.starts_with("//") || start.starts_with("/*");
  if (!starts_as_json) return false;
  // A TF_CONFIG is an object too, with the key "cluster".
  const bool is_python_dict = contents.find("'cluster'") != std::string_view::npos &&
                              contents.find('"') == std::string_view::npos;
  if (is_python_dict) return false;
  if (contents.find("\"cluster\"") == std::string_view::npos) return true;
  return !JsonDocument::Parse(std::string(contents), {.file = file})->root().Find("cluster");
}

std::optional<TopologySpec> ImportMachine(std::string_view contents, const std::string& file,
                                          const MachineOptions& options) {
  if (IsAmdJson(contents)) {
    throw BadInput({file},
                   "this is rocm-smi's or amd-smi's JSON. Save its tables, without --json.");
  }
  if (IsOwnTopology(contents, file)) return std::nullopt;
  Printout printout(file, PlainText(contents), options);
  std::optional<TopologySpec> spec = ImportTopologyProto(printout, contents);
  for (const auto import :
       {ImportNcclXml, ImportAmdSmi, ImportNvidiaSmi, ImportJaxDevices, ImportTfConfig}) {
    if (!spec) spec = import(printout);
  }
  if (spec) return printout.Finish(*std::move(spec));
  if (ExtensionOf(file) == ".json") return std::nullopt;
  FailAsLookAlike(printout, contents);
}

}  // namespace podsim
