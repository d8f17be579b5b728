#include "podsim/sim/lowering/hlo/backend_config.h"

#include <cmath>
#include <string>
#include <string_view>

#include "absl/strings/numbers.h"

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/hlo/syntax/config_member.h"

namespace podsim {
namespace {

std::string ConfigText(const std::optional<Json>& value) {
  return value && value->is_string() ? std::string(value->AsString()) : "";
}

// A number that is not negative. Protobuf's JSON puts 64-bit integers in quotes.
std::optional<double> ConfigNumber(const std::optional<Json>& value) {
  if (!value) return std::nullopt;
  double number = -1;
  if (value->is_number()) number = value->AsDouble();
  if (value->is_string() && !absl::SimpleAtod(ToAbsl(value->AsString()), &number))
    return std::nullopt;
  if (!std::isfinite(number) || number < 0) return std::nullopt;
  return number;
}

std::optional<int64_t> ConfigCount(const std::optional<Json>& value) {
  const std::optional<double> number = ConfigNumber(value);
  if (!number) return std::nullopt;
  // A double would round a large one.
  if (value->type() == JsonType::kInt) return value->AsInt();
  const int64_t rounded = SaturatingRound(*number);
  return value->is_string() ? ParseInt(value->AsString()).value_or(rounded) : rounded;
}

std::optional<Shape> ConfigCounts(const std::optional<Json>& list) {
  if (!list || !list->is_array()) return std::nullopt;
  Shape counts;
  for (const Json element : *list) {
    const std::optional<int64_t> count = ConfigCount(element);
    if (!count) return std::nullopt;
    counts.push_back(*count);
  }
  return counts;
}

}  // namespace

std::optional<int64_t> ReadTripCount(const HloInstruction& loop) {
  const ConfigMember known(loop, "known_trip_count");
  if (!known.value() || !known.value()->is_object()) return std::nullopt;
  // Protobuf's JSON leaves out a count of 0.
  if (!known.Find("n")) return 0;
  return ConfigCount(known.Find("n"));
}

KernelEstimate ReadKernelEstimate(const HloInstruction& kernel) {
  const ConfigMember estimate(kernel, "cost_estimate");
  const ConfigMember flag(kernel, "has_communication");
  const bool is_flagged = flag.value() && flag.value()->is_bool() && flag.value()->AsBool();
  const bool has_remote_bytes = ConfigCount(estimate.Find("remote_bytes_transferred")) > 0;
  return {.flops = ConfigNumber(estimate.Find("flops")).value_or(0),
          .bytes = ConfigCount(estimate.Find("bytes_accessed")),
          .communicates = is_flagged || has_remote_bytes};
}

std::optional<ProductConfig> ReadProductConfig(const HloInstruction& call) {
  const std::optional<Shape> contracting =
      ConfigCounts(ConfigMember(call, "lhs_contracting_dimensions").value());
  if (!contracting) return std::nullopt;
  return ProductConfig{
      .lhs_contracting = *contracting,
      .lhs_batch =
          ConfigCounts(ConfigMember(call, "lhs_batch_dimensions").value()).value_or(Shape())};
}

PrecisionConfig ReadPrecisionConfig(const HloInstruction& op) {
  const ConfigMember config(op, "precision_config");
  PrecisionConfig precision{.operands = std::string(op.Find("operand_precision").value_or("")),
                            .algorithm = std::string(op.Find("algorithm").value_or(""))};
  if (const std::optional<Json> operands = config.Find("operand_precision")) {
    for (const Json operand : *operands)
      Append(precision.operands, Lower(ConfigText(operand)), ",");
  }
  if (config.Find("algorithm")) precision.algorithm = Lower(ConfigText(config.Find("algorithm")));
  return precision;
}

std::optional<AttentionConfig> ReadAttentionConfig(const HloInstruction& call) {
  const std::optional<Shape> scores =
      ConfigCounts(ConfigMember(call, "intermediate_tensor_shape").Find("dimensions"));
  if (!scores) return std::nullopt;
  return AttentionConfig{
      .scores = *scores,
      .is_causal = ConfigMember(call, "mask_type").text().ends_with("CAUSAL"),
      .window = ConfigCount(ConfigMember(call, "sliding_window_length").value()).value_or(0)};
}

int64_t ReadScopedBytes(const HloInstruction& kernel, int64_t memory_space) {
  const ConfigMember used(kernel, "used_scoped_memory_configs");
  if (!used.value() || !used.value()->is_array()) return 0;
  for (const Json scope : *used.value()) {
    if (ConfigCount(scope.Find("memory_space")) == memory_space)
      return ConfigCount(scope.Find("size")).value_or(0);
  }
  return 0;
}

bool HasHostDeviceType(const HloInstruction& op) {
  return ConfigMember(op, "device_type").text() == "DEVICE_TYPE_HOST";
}

}  // namespace podsim
