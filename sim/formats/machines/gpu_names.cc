#include "podsim/sim/formats/machines/gpu_names.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/support/printout.h"

namespace podsim {
namespace {

// "NVIDIA H20" is not in "NVIDIA H200" or "NVIDIA H20-3e", nor "NVIDIA H200" in "NVIDIA H200 NVL".
bool MentionsKind(std::string_view text, std::string_view kind) {
  for (size_t at = text.find(kind); at != std::string_view::npos; at = text.find(kind, at + 1)) {
    const std::string_view rest = text.substr(at + kind.size());
    const bool goes_on = !rest.empty() && (absl::ascii_isalnum(rest[0]) || rest[0] == '-');
    if (!goes_on && !rest.starts_with(" NVL") && !rest.starts_with(" PCIe")) return true;
  }
  return false;
}

// Where a GPU's name starts in the line, by its brand.
size_t FindBrand(std::string_view line, bool is_amd) {
  if (is_amd) return std::min(line.find("AMD Instinct "), line.find("AMD Radeon "));
  return std::min(
      {line.find("NVIDIA "), line.find("Tesla "), line.find("Quadro "), line.find("GeForce ")});
}

// Whether a tool prints this before a name: `nvidia-smi -L` and PyTorch's collect_env "GPU 0:",
// `nvidia-smi` its table's "| 0", and `nvidia-smi -q`, rocm-smi and amd-smi a field's name.
bool IsLabelOfName(std::string_view text) {
  constexpr auto kFields = std::to_array<std::string_view>(
      {"product name", "card series", "market_name", "gpu models and configuration"});
  std::string label = Lower(Trim(text));
  const bool has_colon = label.ends_with(':');
  if (has_colon) label.pop_back();
  const std::vector<std::string_view> words = Words(label);
  if (words.size() >= 2 && ParseInt(words.back()))
    return words[words.size() - 2] == (has_colon ? "gpu" : "|");
  const auto ends_label = [&](std::string_view field) { return Trim(label).ends_with(field); };
  return has_colon && std::ranges::any_of(kFields, ends_label);
}

// Empty for a line that lists no GPU, or only the start of its name.
std::string_view ListedName(std::string_view line, bool is_amd) {
  const size_t start = FindBrand(line, is_amd);
  if (start == std::string_view::npos || !IsLabelOfName(line.substr(0, start))) return {};
  const std::string_view rest = line.substr(start);
  const std::string_view name =
      Trim(rest.substr(0, std::min(rest.find("  "), rest.find_first_of("\t(|,"))));
  const bool is_cut = name.find("...") != std::string_view::npos;
  return is_cut ? std::string_view() : name;
}

}  // namespace

std::vector<const GpuModel*> MentionedModels(std::string_view text, bool is_amd) {
  std::vector<const GpuModel*> models;
  const auto is_mentioned = [&](const std::string& kind) { return MentionsKind(text, kind); };
  for (const GpuModel& gpu : GpuCatalog::Get().gpus) {
    if (gpu.is_amd() == is_amd && std::ranges::any_of(gpu.kinds, is_mentioned))
      models.push_back(&gpu);
  }
  return models;
}

std::optional<std::string> UnknownListedGpu(std::string_view text, bool is_amd) {
  constexpr size_t kLongestName = 80;
  std::optional<std::string> unknown;
  for (const std::string_view line : Split(text, '\n')) {
    const std::string_view name = ListedName(line, is_amd);
    if (name.empty()) continue;
    if (!MentionedModels(name, is_amd).empty()) return std::nullopt;
    if (!unknown) unknown = Shortened(name, kLongestName);
  }
  return unknown;
}

}  // namespace podsim
