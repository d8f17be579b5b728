#include "podsim/sim/placement/passes/op_traits.h"

#include <algorithm>
#include <initializer_list>

#include "absl/strings/ascii.h"

#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

bool IsOneOf(std::string_view op, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), op) != names.end();
}

std::string_view WithoutVersion(std::string_view op) {
  std::string_view stem = op;
  while (!stem.empty() && absl::ascii_isdigit(stem.back())) stem.remove_suffix(1);
  return stem != op && stem.ends_with('V') ? stem.substr(0, stem.size() - 1) : op;
}

}  // namespace

bool IsSwitchOp(std::string_view op) { return IsOneOf(op, {"Switch", "RefSwitch", "_SwitchN"}); }

OpTraits OpTraits::Of(std::string_view op) {
  std::string_view plain = op;
  Consume(plain, "Ref");
  const bool is_call = IsOneOf(op, {"PartitionedCall", "StatefulPartitionedCall"});
  return {
      .is_metadata = IsOneOf(op, {"Shape", "Size", "Rank"}),
      .is_identity = plain == "Identity",
      .forwards = IsOneOf(plain, {"Identity", "Switch", "_SwitchN", "Merge", "Enter", "Exit",
                                  "NextIteration", "_Retval", "_DeviceRetval"}),
      .makes_dataset = WithoutVersion(op).ends_with("Dataset") || op == "DatasetFromGraph",
      .is_tensor_list = op.starts_with("TensorList") || op == "EmptyTensorList",
      .is_call = is_call,
      .takes_remote_resources = IsOneOf(op, {"DeleteMultiDeviceIterator",
                                             "ExperimentalGroupByReducerDataset",
                                             "ExperimentalGroupByWindowDataset",
                                             "ExperimentalMapAndBatchDataset",
                                             "ExperimentalParallelInterleaveDataset",
                                             "ExperimentalScanDataset",
                                             "ExperimentalTakeWhileDataset",
                                             "FilterDataset",
                                             "FlatMapDataset",
                                             "GeneratorDataset",
                                             "GroupByReducerDataset",
                                             "GroupByWindowDataset",
                                             "IdentityN",
                                             "InterleaveDataset",
                                             "LegacyParallelInterleaveDatasetV2",
                                             "MapAndBatchDataset",
                                             "MapDataset",
                                             "ParallelFilterDataset",
                                             "ParallelInterleaveDataset",
                                             "ParallelInterleaveDatasetV2",
                                             "ParallelInterleaveDatasetV3",
                                             "ParallelInterleaveDatasetV4",
                                             "ParallelMapDataset",
                                             "ParallelMapDatasetV2",
                                             "PartitionedCall",
                                             "ReduceDataset",
                                             "RpcServerRegister",
                                             "ScanDataset",
                                             "StatefulPartitionedCall",
                                             "TPUExecute",
                                             "TakeWhileDataset"}),
  };
}

}  // namespace podsim
