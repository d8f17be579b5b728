#include "podsim/sim/runtime/collectives/collective_call.h"

#include <numeric>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/runtime/json/collective_json.h"
#include "podsim/sim/runtime/simulation/deadlock.h"

namespace podsim {
namespace {

// What the op uses of its spec.
std::string DescribeOp(const CollectiveSpec& spec, bool with_dimensions) {
  using Op = CollectiveOp;
  std::vector<std::string> details;
  if (spec.reduces() && spec.reduce != Reduction::kSum) {
    details.emplace_back(kReductionNames.at(static_cast<size_t>(spec.reduce)));
  }
  if (spec.root) details.push_back(Cat("root ", *spec.root));
  if (spec.is_uneven()) details.emplace_back("uneven");
  const bool has_one_dimension = spec.op == Op::kAllGather || spec.op == Op::kReduceScatter ||
                                 spec.op == Op::kGather || spec.op == Op::kScatter;
  if (with_dimensions && has_one_dimension) {
    details.push_back(Cat("dimension ", spec.dimension));
  }
  if (with_dimensions && spec.op == Op::kAllToAll) {
    details.push_back(Cat("dimension ", spec.split_dimension, " to ", spec.concat_dimension));
  }
  if (spec.op == Op::kCollectivePermute) {
    std::vector<std::string> pairs;
    for (const auto& [source, target] : spec.pairs) pairs.push_back(Cat(source, "->", target));
    std::sort(pairs.begin(), pairs.end());
    details.push_back(Join(pairs, " "));
  }
  if (spec.algorithm != Algorithm::kAuto) details.emplace_back(NameOf(spec.algorithm));
  if (spec.schedule != nullptr) details.push_back(spec.schedule->name);
  return Cat(NameOf(spec.op), details.empty() ? "" : Cat("(", Join(details), ")"));
}

// Members of an uneven all-to-all differ along the dimension that they split.
std::string SizeToAgreeOn(const CollectiveCall& call, bool with_shape, int64_t members) {
  if (!call.spec.is_uneven())
    return with_shape ? call.input->TypeString() : Cat(call.BytesAmong(members));
  if (!with_shape) return "";
  Shape others = call.input->shape();
  const int split = call.spec.split_dimension;
  if (split >= 0 && split < std::ssize(others)) others[split] = 0;
  return Cat(NameOf(call.input->dtype()), Bracketed(others));
}

bool AreIdentical(const Arrival& a, const Arrival& b) {
  if (a.group != b.group) return false;
  if (a.call == b.call) return true;
  const std::optional<Tensor>& x = a.call->input;
  const std::optional<Tensor>& y = b.call->input;
  return a.call->spec == b.call->spec && a.call->bytes == b.call->bytes &&
         x.has_value() == y.has_value() &&
         (!x || (x->dtype() == y->dtype() && x->shape() == y->shape()));
}

}  // namespace

int64_t CollectiveCall::BytesAmong(int64_t members) const {
  if (!input && spec.is_uneven())
    return std::accumulate(spec.send_sizes.begin(), spec.send_sizes.end(), int64_t{0},
                           SaturatingAdd);
  if (!input || bytes > 0) return bytes;
  const bool gathers = spec.op == CollectiveOp::kAllGather || spec.op == CollectiveOp::kGather;
  return SaturatingMultiply(input->byte_size(), gathers ? members : 1);
}

std::string CollectiveCall::ToString() const {
  if (spec.op == CollectiveOp::kBarrier) return "barrier";
  constexpr size_t kLongestOp = 200;
  return Cat(Shortened(DescribeOp(spec, input.has_value()), kLongestOp), " of ",
             input ? input->TypeString() : Counted(BytesAmong(1), "byte"));
}

// Calls that are not identical may still agree, so they are sorted into sides by what must be the
// same: the op, the size and the order of the group. With several sides, all but the largest are
// blamed, and that one too if another is as large.
absl::Status CheckAgreement(const Engine& engine, const std::vector<Arrival>& arrivals,
                            int channel) {
  const auto all = [&](const auto& test) {
    return std::all_of(arrivals.begin(), arrivals.end(), test);
  };
  if (all([&](const Arrival& arrival) { return AreIdentical(arrival, arrivals[0]); }))
    return absl::OkStatus();

  // Where one side gives only a size, only sizes can be compared.
  const bool all_have_shapes =
      all([](const Arrival& arrival) { return arrival.call->input.has_value(); });
  const bool share_order =
      all([&](const Arrival& arrival) { return arrival.group == arrivals[0].group; });
  std::map<std::pair<std::string, int>, std::vector<const Arrival*>> sides;
  for (const Arrival& arrival : arrivals) {
    const CollectiveCall& call = *arrival.call;
    CollectiveSpec spec = call.spec;
    // The first member is the default root, so naming it is the same as naming none.
    if (spec.root == engine.topology().device(arrival.group->members[0]).id) spec.root.reset();
    const std::string size = SizeToAgreeOn(call, all_have_shapes, std::ssize(arrivals));
    sides[{Cat(DescribeOp(spec, all_have_shapes), " ", size), arrival.group->number}].push_back(
        &arrival);
  }
  if (sides.size() == 1) return absl::OkStatus();

  std::vector<std::vector<const Arrival*>> by_size;
  for (auto& [key, side] : sides) by_size.push_back(std::move(side));
  std::stable_sort(by_size.begin(), by_size.end(),
                   [](const auto& a, const auto& b) { return a.size() > b.size(); });
  std::vector<int> blamed;
  std::vector<std::string> lines;
  for (const auto& side : by_size) {
    std::vector<int> devices;
    for (const Arrival* arrival : side) devices.push_back(arrival->device);
    const bool is_sole_largest = side.size() > by_size[1].size();
    if (!is_sole_largest) blamed.insert(blamed.end(), devices.begin(), devices.end());
    const Arrival& first = *side[0];
    std::vector<int> order;
    for (size_t i = 0; !share_order && i < first.group->members.size(); ++i) {
      order.push_back(*engine.topology().device(first.group->members[i]).id);
    }
    lines.push_back(Cat(engine.NameDevices(devices), ": ", first.call->ToString(),
                        share_order ? "" : Cat(" in the order ", Ranges(order)), " at ",
                        first.waiter->Locate(first.tag)));
  }
  return Refusal(Reason::kCollectiveMismatch,
                 Cat("the calls that meet on channel ", channel, " at ",
                     FormatTime(Duration(engine.now())), " do not agree", SomeLines(lines)),
                 engine.IdsOf(blamed));
}

}  // namespace podsim
