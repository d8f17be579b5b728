#include "podsim/sim/lowering/internal/hlo/lifetimes.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/numeric/int128.h"

#include "podsim/sim/base/internal/arithmetic.h"
#include "podsim/sim/hlo/internal/attributes.h"
#include "podsim/sim/hlo/internal/scanner.h"
#include "podsim/sim/hlo/internal/syntax.h"
#include "podsim/sim/lowering/internal/hlo/footprint.h"
#include "podsim/sim/model/internal/indexing.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

using Kind = FlowNode::Kind;
constexpr size_t kMostListed = 10;

// A buffer has the number of the first value that is in it. Time counts nodes.
class Lifetimes {
 public:
  Lifetimes(const Dataflow& flow, const DeviceFigures& figures)
      : flow_(flow),
        figures_(figures),
        buffer_of_(CountUp(std::ssize(flow.values))),
        lives_(flow.values.size()) {
    Walk(flow.main);
  }

  HloMemory Plan() && {
    for (const int value : flow_.parameters) {
      Add(memory_.argument_bytes, Bytes(value));
      Keep(value, "argument");
    }
    PlanOutputs();
    HandOverBuffers();
    const int fullest = FullestTime();
    for (int buffer = 0; buffer < std::ssize(lives_); ++buffer) {
      if (!lives_[buffer].is_temporary || fullest < lives_[buffer].first ||
          fullest > lives_[buffer].last)
        continue;
      Add(memory_.temporary_bytes, Bytes(buffer));
      Keep(buffer, "temporary");
    }
    std::stable_sort(kept_.begin(), kept_.end(),
                     [&](const auto& a, const auto& b) { return Bytes(a.first) > Bytes(b.first); });
    kept_.resize(std::min(kept_.size(), kMostListed));
    for (const auto& [buffer, role] : kept_) {
      const FlowValue& value = flow_.values[buffer];
      memory_.largest.push_back({std::string(value.origin->name), TypeOf(value), std::string(role),
                                 Bytes(buffer), DenseBytes(value),
                                 flow_.module->SourceOf(*value.origin)});
    }
    return std::move(memory_);
  }

 private:
  struct Life {
    bool is_temporary = false;
    int first = 0;
    int last = 0;
  };

  static void Add(int64_t& total, int64_t bytes) { total = SaturatingAdd(total, bytes); }

  int64_t Bytes(int value) const {
    return IsInDeviceMemory(flow_, value)
               ? PaddedBytes(flow_.values[value], figures_.tile_padding.value_or(false))
               : 0;
  }
  int64_t Aligned(int value) const {
    return RoundUp(Bytes(value), std::max<int64_t>(1, figures_.alignment.value_or(1)));
  }

  void Keep(int buffer, std::string_view role) {
    Add(memory_.peak_bytes, Aligned(buffer));
    if (Bytes(buffer) > 0) kept_.emplace_back(buffer, role);
  }

  void Use(const std::vector<int>& values) {
    for (const int value : values) lives_[buffer_of_[value]].last = now_;
  }

  void TakeOver(int output, int input) {
    if (lives_[output].first != now_ || Bytes(output) != Bytes(input)) return;
    lives_[output].is_temporary = false;
    buffer_of_[output] = buffer_of_[input];
  }

  void Walk(const FlowRegion& region) {
    for (const FlowNode& node : region.nodes) {
      ++now_;
      Use(node.inputs);
      if (node.kind == Kind::kLoop) {
        for (size_t i = 0; i < node.outputs.size(); ++i)
          buffer_of_[node.outputs[i]] = buffer_of_[node.inputs[i]];
      } else if (node.kind <= Kind::kFusion && IsAlias(flow_, node)) {
        buffer_of_[node.outputs[0]] = buffer_of_[node.inputs[0]];
      } else {
        for (const int output : node.outputs) lives_[output] = {true, now_, now_};
        for (const auto& [output, input] : node.in_place) TakeOver(output, input);
        if (node.kind <= Kind::kFusion || node.opcode == "all-reduce")
          writers_.emplace_back(&node, now_);
      }
      if (node.kind >= Kind::kLoop) WalkInner(node);
    }
    Use(region.results);
  }

  // A region writes its results straight into the buffers of its node's outputs.
  void WalkInner(const FlowNode& node) {
    for (const FlowRegion& inner : node.regions) {
      const int begin = now_;
      Walk(inner);
      for (const int result : inner.results) {
        if (Life& life = lives_[buffer_of_[result]]; life.first > begin) life.is_temporary = false;
      }
    }
    ++now_;
    Use(node.outputs);
  }

  // By result: the parameter's array that the header gives it.
  std::map<int, int> ReadDonations() const {
    const HloSyntax& module = *flow_.module;
    std::map<int, int> donations;
    if (!module.header.Find("input_output_alias")) return donations;
    HloScanner in = HloAttributes(module, module.header).Scan("input_output_alias");
    const auto leaf = [&](const HloType* type) {
      int first = 0;
      in.Expect("{");
      for (const int64_t index : in.IntegersUntil("}")) {
        if (index < 0 || index >= std::ssize(type->elements))
          in.Fail("input_output_alias names an element that is not there");
        type = &type->elements[index];
        first += type->first_leaf;
      }
      if (type->is_tuple) in.Fail("input_output_alias names a tuple");
      return first;
    };
    std::vector<int> firsts = {0};
    for (const HloInstruction* op : flow_.parameter_ops)
      firsts.push_back(firsts.back() + op->type.leaf_count);
    for (in.Expect("{"); !in.Take("}"); in.Take(",")) {
      const int result = leaf(&module.entry().instructions[module.entry().root].type);
      in.Expect(":");
      in.Expect("(");
      const int64_t number = in.Integer();
      if (number < 0 || number >= std::ssize(flow_.parameter_ops))
        in.Fail("input_output_alias names a parameter that is not there");
      in.Expect(",");
      donations[result] =
          flow_.parameters[firsts[number] + leaf(&flow_.parameter_ops[number]->type)];
      if (in.Take(",")) in.Word();
      in.Expect(")");
    }
    return donations;
  }

  // XLA allocates the results before the run, unless an argument was donated for them.
  void PlanOutputs() {
    const std::map<int, int> donations = ReadDonations();
    for (int i = 0; i < std::ssize(flow_.main.results); ++i) {
      const int value = flow_.main.results[i];
      lives_[buffer_of_[value]].is_temporary = false;
      Add(memory_.output_bytes, Bytes(value));
      donations.contains(i) ? Add(memory_.donated_bytes, Bytes(value)) : Keep(value, "output");
    }
  }

  // An update in place, and a kernel that goes element by element, write over an operand that
  // nothing reads later.
  void HandOverBuffers() {
    for (const auto& [node, time] : writers_) {
      for (const int output : node->outputs) {
        if (!lives_[output].is_temporary) continue;
        const std::optional<int> updated = UpdatedInput(*node, output);
        for (const int input : node->inputs) {
          Life& life = lives_[buffer_of_[input]];
          const bool matches =
              input == updated || (flow_.type(input).dimensions == flow_.type(output).dimensions &&
                                   ReadsElementwise(*node, input));
          if (!matches || !life.is_temporary || life.last != time || Bytes(input) != Bytes(output))
            continue;
          --life.last;
          break;
        }
      }
    }
  }

  int FullestTime() const {
    std::vector<absl::int128> changes(now_ + 2);
    for (int buffer = 0; buffer < std::ssize(lives_); ++buffer) {
      if (!lives_[buffer].is_temporary) continue;
      changes[lives_[buffer].first] += Aligned(buffer);
      changes[lives_[buffer].last + 1] -= Aligned(buffer);
    }
    std::partial_sum(changes.begin(), changes.end(), changes.begin());
    return static_cast<int>(std::max_element(changes.begin(), changes.end()) - changes.begin());
  }

  const Dataflow& flow_;
  const DeviceFigures& figures_;
  std::vector<int> buffer_of_;
  std::vector<Life> lives_;
  std::vector<std::pair<const FlowNode*, int>> writers_;
  std::vector<std::pair<int, std::string_view>> kept_;
  int now_ = 0;
  HloMemory memory_;
};

}  // namespace

HloMemory PlanMemory(const Dataflow& flow, const DeviceFigures& figures) {
  return Lifetimes(flow, figures).Plan();
}

}  // namespace podsim
