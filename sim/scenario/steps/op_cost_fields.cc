#include "podsim/sim/scenario/steps/op_cost_fields.h"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace podsim {
namespace {

struct FlopCountCodec : Codec<double> {
  static double Read(Json json) {
    if (json.AsDouble() < 0) json.FailExpecting("a number that is not negative");
    return json.AsDouble();
  }
};

}  // namespace

template <>
struct Table<KernelCost> {
  static constexpr std::string_view kName = "op_cost";
  static Fields<KernelCost> Make() {
    return {Optional<&KernelCost::time>("time", "Of one call, on any device."),
            Optional<&KernelCost::flops, FlopCountCodec>("flops", "Of one call."),
            Optional<&KernelCost::bytes, BytesCodec>("bytes", "Read and written by one call.")};
  }
};

OpCosts Codec<OpCosts>::Read(Json json) {
  OpCosts costs;
  for (const Json member : UniqueMembers(json)) {
    const auto cost = podsim::Read<KernelCost>(member);
    const bool has_work = member.Given("flops") || member.Given("bytes");
    if (has_work == cost.time.has_value())
      member.Fail("give either 'time', or 'flops' and 'bytes'");
    costs.emplace(member.key(), cost);
  }
  return costs;
}

std::string Codec<OpCosts>::Schema(SchemaDefinitions& definitions) {
  return KeyedCodec<KernelCost>::Schema(definitions);
}

void WriteUncostedOps(const std::vector<std::string>& ops, JsonWriter& out) {
  if (ops.empty()) return;
  out.Member("time_is_lower_bound", true).Member("uncosted_ops", ops);
}

std::vector<std::string> UncostedOpsOf(Json answer) {
  const std::optional<Json> ops = answer.Find("uncosted_ops");
  return ops ? Read<std::vector<std::string>>(*ops) : std::vector<std::string>();
}

std::string_view AtLeast(Json answer) { return answer.Find("uncosted_ops") ? "at least " : ""; }

}  // namespace podsim
