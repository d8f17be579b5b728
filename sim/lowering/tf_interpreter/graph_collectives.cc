#include "podsim/sim/lowering/tf_interpreter/graph_collectives.h"

#include <algorithm>
#include <array>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/reduce.h"
#include "podsim/sim/lowering/hlo/dataflow.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/device_name.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/runtime/device.h"
#include "podsim/sim/sharding/sharding.h"

namespace podsim {
namespace {

Shape ValuesOf(const NodeRun& run, size_t input) {
  const GraphValue& value = run.inputs.at(input);
  if (value.pieces.empty() || !value.pieces[0].data.has_values())
    TfOp::Unsupported(Cat("its input ", input, " says whom it meets, and has no values"));
  return IntegersOf(value.pieces[0].data);
}

// The first version of an op has attrs where the second has inputs.
int64_t KeyOf(const NodeRun& run, size_t input, const char* attr) {
  if (const std::optional<int64_t> number = run.attrs().Integer(attr);
      number && !run.op().ends_with("V2"))
    return *number;
  Need(input < run.inputs.size() && ValuesOf(run, input).size() == 1, "its ", attr,
       " must be one number");
  return ValuesOf(run, input)[0];
}

Reduction ReductionOf(const NodeAttrs& attrs) {
  constexpr std::array<std::string_view, 4> kNames = {"Add", "Mul", "Min", "Max"};
  const std::string name = attrs.Text("merge_op").value_or("");
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end()) Need(false, Unknown("merge_op", name, {kNames.begin(), kNames.end()}));
  return static_cast<Reduction>(found - kNames.begin());
}

}  // namespace

bool GraphCollectives::Takes(std::string_view op) {
  return op == "CrossReplicaSum" || op == "CollectiveReduceV2" || op == "CollectiveGatherV2" ||
         op == "CollectiveReduce" || op == "CollectiveGather";
}

void GraphCollectives::Arrive(const NodeRun& run, const Replica* replica, Done done) {
  Member member{{}, run.step, run.inputs.at(0), {}, std::move(done)};
  if (member.input.pieces.empty()) TfOp::Unsupported("the shape of its input is not known");
  for (size_t i = 1; i < run.inputs.size(); ++i) {
    for (const int op : OpsOf(run.inputs[i])) member.step.after.push_back(op);
  }
  Meeting terms;
  std::string key;
  int who = run.step.device;
  if (run.op() == "CrossReplicaSum") {
    const Shape groups = ValuesOf(run, 1);
    who = replica == nullptr ? 0 : replica->number;
    const int64_t count = replica == nullptr ? 1 : replica->count;
    const auto own = std::find(groups.begin(), groups.end(), who) - groups.begin();
    Need(run.inputs[1].Type().shape().size() == 2 && std::ssize(groups) == count && own < count,
         "its group_assignment must list each of ", Counted(count, "replica"), " once");
    terms.size = run.inputs[1].Type().shape()[1];
    member.rank = {own, 0};
    const std::string_view name = run.step.name;
    key = replica == nullptr
              ? run.step.name
              : Cat(replica->region,
                    name.substr(std::min(name.size(), name.find('/', replica->region.size() + 1))),
                    " in group ", own / terms.size);
  } else {
    const DeviceName& name = topology_.device(who).name;
    const std::string final_op = run.attrs().Text("final_op").value_or("Id");
    if (final_op != "Id" && final_op != "Div")
      Need(false, Unknown("final_op", final_op, {"Id", "Div"}));
    const bool gathers = run.op().starts_with("CollectiveGather");
    terms = {{.op = gathers ? CollectiveOp::kAllGather : CollectiveOp::kAllReduce,
              .reduce = gathers ? Reduction::kSum : ReductionOf(run.attrs())},
             final_op == "Div",
             KeyOf(run, 1, "group_size"),
             KeyOf(run, 2, "group_key")};
    if (terms.group_key == 0 && terms.size <= 0)
      terms.size = std::ssize(topology_.Match({.type = name.type}));
    Need(terms.size >= 1, "its group_size must be positive");
    NoteMember(*terms.group_key, who);
    member.rank = {topology_.host_of(who), *name.id};
    key = Cat("group ", *terms.group_key, ", instance ", KeyOf(run, 3, "instance_key"));
  }
  member.call =
      Cat(run.op(), "(", run.attrs().Text("merge_op").value_or(""), terms.averages ? ", Div" : "",
          ") of ", member.input.Type().TypeString(), " among ", terms.size);
  const int turn = turns_[{key, who}]++;
  Join(turn == 0 ? key : Cat(key, ", turn ", turn), terms, std::move(member));
}

void GraphCollectives::Join(const std::string& key, const Meeting& terms, Member member) {
  Meeting& meeting = open_.try_emplace(key, terms).first->second;
  meeting.members.push_back(std::move(member));
  if (std::ssize(meeting.members) < meeting.size) return;
  CheckAgreement(meeting);
  Run(std::move(open_.extract(key).mapped()));
}

void GraphCollectives::CheckAgreement(const Meeting& meeting) const {
  std::map<std::string_view, std::vector<const Member*>> sides;
  for (const Member& member : meeting.members) sides[member.call].push_back(&member);
  if (sides.size() == 1) return;
  std::multiset<size_t, std::greater<>> sizes;
  for (const auto& [call, members] : sides) sizes.insert(members.size());
  std::vector<std::string> lines;
  std::vector<int> ids;
  for (const auto& [call, members] : sides) {
    lines.push_back(
        Cat(Quoted(members[0]->step.name), " on ", topology_.ShortName(members[0]->step.device),
            members.size() > 1 ? Cat(" and ", members.size() - 1, " more") : "", ": ", call));
    for (const Member* member : members) {
      const std::optional<int> id = topology_.device(member->step.device).id;
      if (id && (members.size() < *sizes.begin() || sizes.count(members.size()) > 1))
        ids.push_back(*id);
    }
  }
  throw KernelError(Refusal(Reason::kCollectiveMismatch,
                            Cat("the ops that meet here do not agree", SomeLines(lines)), ids));
}

void GraphCollectives::Run(Meeting meeting) {
  std::vector<Member>& members = meeting.members;
  std::stable_sort(members.begin(), members.end(),
                   [](const Member& a, const Member& b) { return a.rank < b.rank; });
  std::vector<NodeResult> results(members.size(), {{GraphValue{.shape = members[0].input.shape}}});
  int gap = -1;
  for (const Member& member : members) gap = gap < 0 ? member.input.gap : gap;
  // Replicas whose cores have the same tiles sum them core by core.
  const bool is_by_core =
      !meeting.group_key && members[0].input.pieces.size() > 1 &&
      std::all_of(members.begin(), members.end(), [&](const Member& member) {
        return std::equal(member.input.pieces.begin(), member.input.pieces.end(),
                          members[0].input.pieces.begin(), members[0].input.pieces.end(),
                          [](const Piece& a, const Piece& b) { return a.tile == b.tile; });
      });
  for (size_t core = 0; core < (is_by_core ? members[0].input.pieces.size() : 1); ++core) {
    const std::optional<Tile> tile = is_by_core ? members[0].input.pieces[core].tile : std::nullopt;
    std::vector<Step> steps;
    std::vector<Piece> pieces;
    for (const Member& member : members) {
      Step& step = steps.emplace_back(member.step);
      if (is_by_core) step.device = trace_.DeviceOf(member.input.pieces[core]);
      pieces.push_back(trace_.Fetch(member.input, step.device, tile));
    }
    pieces = trace_.Collective(steps, pieces, meeting.spec);
    const ValueFunction divide = [count = static_cast<double>(meeting.size)](const Tensors& in) {
      return Tensors{Map("divide", in[0], count)};
    };
    for (size_t i = 0; i < members.size(); ++i) {
      const Tensors sum = {pieces[i].data};
      if (meeting.averages)
        pieces[i] = trace_.Compute({steps[i].name, steps[i].device}, {pieces[i]}, divide(sum),
                                   divide, CostOfOp(sum, sum))[0];
      results[i].outputs[0].pieces.emplace_back(pieces[i]).tile = tile;
      results[i].outputs[0].gap = gap;
      results[i].ends.push_back(pieces[i].op);
    }
  }
  for (size_t i = 0; i < members.size(); ++i) members[i].done(std::move(results[i]));
}

std::vector<StalledOp> GraphCollectives::Standstills() const {
  std::vector<StalledOp> stalled_ops;
  for (const auto& [key, meeting] : open_) {
    CheckAgreement(meeting);
    StalledOp& stalled = stalled_ops.emplace_back();
    std::set<int> missing = meeting.group_key ? members_.at(*meeting.group_key) : std::set<int>();
    if (meeting.group_key == 0) {
      for (const int device :
           topology_.Match({.type = topology_.device(meeting.members[0].step.device).type()}))
        missing.insert(device);
    }
    for (const Member& member : meeting.members) {
      stalled.waiting.emplace_back(member.step.device,
                                   Cat(member.call, ", ", key, ", at ", Quoted(member.step.name)));
      missing.erase(member.step.device);
    }
    stalled.missing.assign(missing.begin(), missing.end());
  }
  return stalled_ops;
}

}  // namespace podsim
