#include "podsim/sim/formats/graphs/placement_log.h"

#include <optional>
#include <utility>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/support/printout.h"
#include "podsim/sim/model/device_name.h"

namespace podsim {
namespace {

// A line ends in "node: device", "node: (Op): device" or "node: (Op)device". A logger or a
// launcher may put its prefix before it.
std::optional<std::pair<std::string_view, std::string>> PlacementOnLine(std::string_view line) {
  line = Trim(line);
  const size_t start = line.rfind("/job:");
  if (start == std::string_view::npos) return std::nullopt;
  const absl::StatusOr<DeviceName> device = DeviceName::Parse(line.substr(start));
  if (!device.ok() || !device->IsFull()) return std::nullopt;
  line = Trim(line.substr(0, start));
  if (line.ends_with("):")) line.remove_suffix(1);
  const size_t op_start = line.rfind('(');
  const bool has_op = line.ends_with(')') && op_start != std::string_view::npos;
  if (has_op) line = Trim(line.substr(0, op_start));
  if (line.size() < 2 || !line.ends_with(':')) return std::nullopt;
  line.remove_suffix(1);
  const size_t blank = line.find_last_of(" \t]:");
  // Prose can end in a device too, as "Created device: /job:..." does.
  const std::string_view prefix = Trim(line.substr(0, blank + 1));
  const bool is_prose = !prefix.empty() && !prefix.ends_with(']') && !prefix.ends_with(':');
  if (!has_op && is_prose) return std::nullopt;
  return std::pair(line.substr(blank + 1), device->ToString());
}

}  // namespace

PlacementLog LoadPlacementLog(const std::filesystem::path& path) {
  PlacementLog log{.file = path.string()};
  const std::string text = PlainText(ReadFile(path));
  if (text.find('\0') != std::string::npos)
    throw BadInput({log.file}, "it has a NUL byte (podsim reads UTF-8 text, not UTF-16)");
  int number = 0;
  for (const std::string_view line : Split(text, '\n')) {
    ++number;
    const auto placement = PlacementOnLine(line);
    if (!placement) continue;
    std::vector<PlacementLog::Entry>& entries = log.nodes[std::string(placement->first)];
    // Two are enough to show that one of them differs.
    if (entries.empty() || (entries.size() == 1 && entries[0].device != placement->second))
      entries.push_back({placement->second, number});
  }
  if (!log.nodes.empty()) return log;
  throw BadInput(
      {log.file},
      text.find("Executing op ") == std::string::npos
          ? "no line places a node, as \"a: (Const): /job:localhost/...\" does"
          : "this is a log of eager ops, which names no node. Log a tf.function or a Session.");
}

}  // namespace podsim
