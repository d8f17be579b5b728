// TensorFlow's TopologyProto, which initialising a TPU system returns.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "podsim_graph_def.pb.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/machines/importers.h"
#include "podsim/sim/formats/machines/tpu_import.h"
#include "podsim/sim/formats/support/printout.h"
#include "podsim/sim/formats/support/proto_file.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

// The lines of the message, with those of any log around it left blank so that places hold.
std::string MessageLines(const std::string& text) {
  std::string kept;
  int depth = 0;
  for (const std::string_view line : Split(text, '\n')) {
    size_t start = depth > 0 ? 0 : std::string_view::npos;
    for (const char* field : {"mesh_shape:", "num_tasks:", "num_tpu_devices_per_task:",
                              "device_coordinates:", "tpu_hardware_feature"}) {
      start = std::min(start, line.find(field));
    }
    const std::string_view part = line.substr(std::min(start, line.size()));
    for (const char c : part) {
      if (c == '{' || c == '[') ++depth;
      if (c == '}' || c == ']') --depth;
    }
    Append(kept, part, "\n");
  }
  return kept;
}

}  // namespace

std::optional<TopologySpec> ImportTopologyProto(Printout& printout, std::string_view contents) {
  proto::TopologyProto message;
  // The binary form opens with the tag of mesh_shape, and then its length or its first size.
  const bool is_binary = contents.starts_with("\x0a\x03") || contents.starts_with("\x0a\x04") ||
                         contents.starts_with('\x08');
  if (is_binary) {
    if (!message.ParseFromArray(contents.data(), static_cast<int>(contents.size())))
      printout.Fail(0, "this binary TopologyProto is cut off or damaged");
  } else if (printout.text().find("mesh_shape:") != std::string::npos &&
             printout.text().find("TpuDevice(") == std::string::npos) {
    ParseProtoText(MessageLines(printout.text()), printout.file(), "a TopologyProto", message);
  } else {
    return std::nullopt;
  }
  printout.TakesOnly({"tpu"}, "a TPU TopologyProto");

  const std::vector<int> shape(message.mesh_shape().begin(), message.mesh_shape().end());
  const int rank = static_cast<int>(shape.size());
  if ((rank != 3 && rank != 4) || *std::min_element(shape.begin(), shape.end()) < 1 ||
      Product(shape) > limits::kDevices) {
    printout.Fail(
        0, Cat("mesh_shape must be x, y, core or x, y, z, core, with 1 to ", limits::kDevices,
               " cores in all, but is ", Shortened(Bracketed(shape), 80)));
  }
  const int per_task = message.num_tpu_devices_per_task();
  const int64_t count = int64_t{message.num_tasks()} * per_task;
  if (per_task < 1 || count < 1 || count > limits::kDevices ||
      count * rank != message.device_coordinates_size()) {
    printout.Fail(
        0, Cat("device_coordinates needs ", rank, " numbers for each of ", message.num_tasks(),
               " x ", per_task, " TPUs, but has ", message.device_coordinates_size()));
  }
  std::vector<ListedTpu> tpus;
  for (int i = 0; i < count; ++i) {
    const absl::Span<const int> at(message.device_coordinates().data() + (i * rank), rank);
    // Ids count cores fastest, and then x, y and z.
    int chip = 0;
    for (int axis = rank - 1; axis >= 0; --axis) {
      if (at[axis] < 0 || at[axis] >= shape[axis])
        printout.Fail(0, Cat("TPU ", i % per_task, " of task ", i / per_task, " is at ",
                             Bracketed(at), ", outside the mesh ", Bracketed(shape)));
      if (axis < rank - 1) chip = (chip * shape[axis]) + at[axis];
    }
    tpus.push_back({.id = (chip * shape.back()) + at.back(),
                    .host = i / per_task,
                    .chip = {at[0], at[1], rank == 4 ? at[2] : 0},
                    .core = at.back()});
  }
  return SlicesOf(tpus, /*may_split_megacore=*/true, printout);
}

}  // namespace podsim
