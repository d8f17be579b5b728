#include "podsim/sim/lowering/hlo/backend_config.h"

#include <cmath>
#include <memory>
#include <string_view>

#include "absl/strings/numbers.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

// The first member with a given key, at any depth: versions of XLA wrap one message differently.
class ConfigMember {
 public:
  ConfigMember(const HloInstruction& op, std::string_view key) {
    const std::string_view text = op.Find("backend_config").value_or("");
    // A config may hold megabytes of a kernel's code, and most lack the key.
    if (text.find(key) == std::string_view::npos) return;
    try {
      document_ = JsonDocument::Parse(Unquoted(text));
    } catch (const BadInput&) {
      return;
    }
    VisitJson(document_->root(), [&](Json value) {
      if (!value_ && value.key() == key && !value.is_null()) value_ = value;
    });
  }

  // Valid while this lives.
  const std::optional<Json>& value() const { return value_; }
  std::optional<Json> Find(std::string_view key) const {
    return value_ ? value_->Given(key) : std::nullopt;
  }

 private:
  std::unique_ptr<JsonDocument> document_;
  std::optional<Json> value_;
};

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

std::optional<Shape> ReadContractingDimensions(const HloInstruction& call) {
  return ConfigCounts(ConfigMember(call, "lhs_contracting_dimensions").value());
}

std::optional<Shape> ReadAttentionScores(const HloInstruction& call) {
  return ConfigCounts(ConfigMember(call, "intermediate_tensor_shape").Find("dimensions"));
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
  const ConfigMember type(op, "device_type");
  return type.value() && type.value()->is_string() &&
         type.value()->AsString() == "DEVICE_TYPE_HOST";
}

}  // namespace podsim
