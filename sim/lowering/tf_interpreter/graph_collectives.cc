#include "podsim/sim/lowering/tf_interpreter/graph_collectives.h"

#include <algorithm>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/kernels/primitives/elements.h"
#include "podsim/sim/kernels/reduce.h"
#include "podsim/sim/lowering/tf_kernels/tf_kernels.h"
#include "podsim/sim/model/device_name.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/sharding/sharding.h"

namespace podsim {
namespace {

absl::StatusOr<Shape> ValuesOf(const NodeRun& run, size_t input) {
  const GraphValue& value = run.inputs.at(input);
  if (value.pieces.empty() || !value.pieces[0].data.has_values())
    return Refuse(Reason::kUnsupported, "its input ", input,
                  " says whom it meets, and has no values");
  return CallKernel([&] { return IntegersOf(value.pieces[0].data); });
}

// The first version of an op has attrs where the second has inputs.
absl::StatusOr<int64_t> KeyOf(const NodeRun& run, size_t input, const char* attr) {
  const std::optional<int64_t> number = run.attrs().Integer(attr);
  if (number && !run.op().ends_with("V2")) return *number;
  if (input < run.inputs.size()) {
    PODSIM_ASSIGN_OR_RETURN(const Shape values, ValuesOf(run, input));
    if (values.size() == 1) return values[0];
  }
  return Refuse(Reason::kInvalidTensor, "its ", attr, " must be one number");
}

absl::StatusOr<Reduction> ReductionOf(const NodeAttrs& attrs) {
  const std::string name = attrs.Text("merge_op").value_or("");
  if (name == "Add") return Reduction::kSum;
  if (name == "Mul") return Reduction::kProd;
  if (name == "Min") return Reduction::kMin;
  if (name == "Max") return Reduction::kMax;
  return Refuse(Reason::kInvalidTensor, Unknown("merge_op", name, {"Add", "Mul", "Min", "Max"}));
}

bool HaveEqualTiles(const GraphValue& one, const GraphValue& other) {
  return std::ranges::equal(one.pieces, other.pieces, {}, &Piece::tile, &Piece::tile);
}

}  // namespace

bool GraphCollectives::Takes(std::string_view op) {
  return op == "CrossReplicaSum" || op == "CollectiveReduceV2" || op == "CollectiveGatherV2" ||
         op == "CollectiveReduce" || op == "CollectiveGather" || op == "NcclAllReduce";
}

absl::StatusOr<GraphCollectives::Arrival> GraphCollectives::ReadCrossReplicaSum(
    const NodeRun& run, const Replica* replica) {
  PODSIM_ASSIGN_OR_RETURN(const Shape groups, ValuesOf(run, 1));
  const Shape shape = run.inputs[1].Type().shape();
  const int number = replica == nullptr ? 0 : replica->number;
  const int64_t count = replica == nullptr ? 1 : replica->count;
  const auto own = std::ranges::find(groups, number) - groups.begin();
  const bool lists_all = shape.size() == 2 && std::ssize(groups) == count && own < count;
  if (!lists_all)
    return Refuse(Reason::kInvalidTensor, "its group_assignment must list each of ",
                  Counted(count, "replica"), " once");
  Arrival arrival{
      .key = run.step.name, .terms = {.size = shape[1]}, .who = number, .rank = {own, 0}};
  if (replica == nullptr) return arrival;
  // The copies of one node differ only in the part of their names that follows the region's.
  const std::string_view name = run.step.name;
  const size_t shared_part = std::min(name.size(), name.find('/', replica->region.size() + 1));
  arrival.key = Cat(replica->region, name.substr(shared_part), " in group ", own / shape[1]);
  return arrival;
}

absl::StatusOr<GraphCollectives::Arrival> GraphCollectives::ReadCollective(const NodeRun& run) {
  const int device = run.step.device;
  const DeviceName& name = topology_.device(device).name;
  const std::string final_op = run.attrs().Text("final_op").value_or("Id");
  if (final_op != "Id" && final_op != "Div")
    return Refuse(Reason::kInvalidTensor, Unknown("final_op", final_op, {"Id", "Div"}));
  const bool gathers = run.op().starts_with("CollectiveGather");
  Instance terms{.spec = {.op = gathers ? CollectiveOp::kAllGather : CollectiveOp::kAllReduce},
                 .averages = final_op == "Div"};
  if (!gathers) {
    PODSIM_ASSIGN_OR_RETURN(terms.spec.reduce, ReductionOf(run.attrs()));
  }
  PODSIM_ASSIGN_OR_RETURN(terms.size, KeyOf(run, 1, "group_size"));
  PODSIM_ASSIGN_OR_RETURN(terms.group_key, KeyOf(run, 2, "group_key"));
  const bool takes_every_device = terms.group_key == 0 && terms.size <= 0;
  if (takes_every_device) terms.size = std::ssize(topology_.Match({.type = name.type}));
  if (terms.size < 1) return Refuse(Reason::kInvalidTensor, "its group_size must be positive");
  NoteMember(*terms.group_key, device);
  PODSIM_ASSIGN_OR_RETURN(const int64_t instance_key, KeyOf(run, 3, "instance_key"));
  return Arrival{.key = Cat("group ", *terms.group_key, ", instance ", instance_key),
                 .terms = terms,
                 .who = device,
                 .rank = {topology_.host_of(device), *name.id}};
}

// MirroredStrategy's other way to reduce on GPUs. Its nodes meet by their shared_name.
absl::StatusOr<GraphCollectives::Arrival> GraphCollectives::ReadNcclAllReduce(
    const NodeRun& run) const {
  const std::map<std::string, Reduction> reductions = {{"sum", Reduction::kSum},
                                                       {"prod", Reduction::kProd},
                                                       {"min", Reduction::kMin},
                                                       {"max", Reduction::kMax}};
  const std::string name = run.attrs().Text("reduction").value_or("");
  if (!reductions.contains(name))
    return Refuse(Reason::kInvalidTensor,
                  Unknown("reduction", name, {"sum", "prod", "min", "max"}));
  Instance terms{.spec = {.op = CollectiveOp::kAllReduce}};
  terms.spec.reduce = reductions.at(name);
  terms.size = run.attrs().Integer("num_devices").value_or(0);
  if (terms.size < 1) return Refuse(Reason::kInvalidTensor, "its num_devices must be positive");
  const int device = run.step.device;
  return Arrival{.key = Cat("NCCL group ", Quoted(run.attrs().Text("shared_name").value_or(""))),
                 .terms = terms,
                 .who = device,
                 .rank = {topology_.host_of(device), *topology_.device(device).name.id}};
}

absl::StatusOr<GraphCollectives::Arrival> GraphCollectives::ReadArrival(const NodeRun& run,
                                                                        const Replica* replica) {
  if (run.op() == "CrossReplicaSum") return ReadCrossReplicaSum(run, replica);
  if (run.op() == "NcclAllReduce") return ReadNcclAllReduce(run);
  return ReadCollective(run);
}

absl::Status GraphCollectives::Arrive(const NodeRun& run, const Replica* replica, Done done) {
  if (run.inputs.at(0).pieces.empty())
    return Refuse(Reason::kUnsupported, "the shape of its input is not known");
  PODSIM_ASSIGN_OR_RETURN(const Arrival arrival, ReadArrival(run, replica));
  const Instance& terms = arrival.terms;
  Member member{arrival.rank, run.step, run.inputs[0], {}, std::move(done)};
  for (size_t i = 1; i < run.inputs.size(); ++i) {
    for (const int op : OpsOf(run.inputs[i])) member.step.after.push_back(op);
  }
  const std::string reduction =
      run.attrs().Text(run.op() == "NcclAllReduce" ? "reduction" : "merge_op").value_or("");
  member.call = Cat(run.op(), "(", reduction, terms.averages ? ", Div" : "", ") of ",
                    member.input.Type().TypeString(), " among ", terms.size);
  int& turns = turns_[{arrival.key, arrival.who}];
  const std::string key = turns == 0 ? arrival.key : Cat(arrival.key, ", turn ", turns);
  ++turns;
  return Join(key, terms, std::move(member));
}

absl::Status GraphCollectives::Join(const std::string& key, const Instance& terms, Member member) {
  Instance& instance = open_.try_emplace(key, terms).first->second;
  instance.members.push_back(std::move(member));
  if (std::ssize(instance.members) < instance.size) return absl::OkStatus();
  PODSIM_RETURN_IF_ERROR(CheckAgreement(instance));
  return Run(std::move(open_.extract(key).mapped()));
}

// Where the calls differ, it blames all but the largest side, and in a tie that side too.
absl::Status GraphCollectives::CheckAgreement(const Instance& instance) const {
  std::map<std::string_view, std::vector<const Member*>> sides;
  for (const Member& member : instance.members) sides[member.call].push_back(&member);
  if (sides.size() == 1) return absl::OkStatus();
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
      const bool is_majority = members.size() == *sizes.begin() && sizes.count(members.size()) == 1;
      if (id && !is_majority) ids.push_back(*id);
    }
  }
  return Refusal(Reason::kCollectiveMismatch,
                 Cat("the ops that meet here do not agree", SomeLines(lines)), ids);
}

absl::StatusOr<std::vector<Piece>> GraphCollectives::RunOn(const Instance& instance,
                                                           std::optional<size_t> core) {
  const std::optional<Tile> tile =
      core ? instance.members[0].input.pieces[*core].tile : std::nullopt;
  std::vector<Step> steps;
  std::vector<Piece> inputs;
  for (const Member& member : instance.members) {
    Step& step = steps.emplace_back(member.step);
    if (core) step.device = trace_.DeviceOf(member.input.pieces[*core]);
    PODSIM_ASSIGN_OR_RETURN(Piece input, trace_.Fetch(member.input, step.device, tile));
    inputs.push_back(std::move(input));
  }
  PODSIM_ASSIGN_OR_RETURN(std::vector<Piece> pieces,
                          trace_.Collective(steps, inputs, instance.spec));
  const ValueFunction divide = [count = static_cast<double>(instance.size)](const Tensors& in) {
    return Tensors{Map("divide", in[0], count)};
  };
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (instance.averages) {
      const Tensors sum = {pieces[i].data};
      PODSIM_ASSIGN_OR_RETURN(const Tensors mean, CallKernel([&] { return divide(sum); }));
      pieces[i] = trace_.Compute({steps[i].name, steps[i].device}, {pieces[i]}, mean, divide,
                                 CostOfOp(sum, sum))[0];
    }
    pieces[i].tile = tile;
  }
  return pieces;
}

absl::Status GraphCollectives::Run(Instance instance) {
  std::vector<Member>& members = instance.members;
  std::ranges::stable_sort(members, {}, &Member::rank);
  const GraphValue& first = members[0].input;
  int why_missing = -1;
  for (const Member& member : members) {
    if (why_missing < 0) why_missing = member.input.why_missing;
  }
  std::vector<NodeResult> results(members.size(),
                                  {{GraphValue{.shape = first.shape, .why_missing = why_missing}}});

  // Replicas whose cores have the same tiles sum them core by core.
  const auto has_first_tiles = [&](const Member& member) {
    return HaveEqualTiles(member.input, first);
  };
  const bool is_by_core = !instance.group_key && first.pieces.size() > 1 &&
                          std::ranges::all_of(members, has_first_tiles);
  const size_t cores = is_by_core ? first.pieces.size() : 1;
  for (size_t core = 0; core < cores; ++core) {
    PODSIM_ASSIGN_OR_RETURN(const std::vector<Piece> pieces,
                            RunOn(instance, is_by_core ? std::optional(core) : std::nullopt));
    for (size_t i = 0; i < members.size(); ++i) {
      results[i].outputs[0].pieces.push_back(pieces[i]);
      results[i].ends.push_back(pieces[i].op);
    }
  }
  for (size_t i = 0; i < members.size(); ++i) PODSIM_RETURN_IF_ERROR(members[i].done(results[i]));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<StalledOp>> GraphCollectives::StalledOps() const {
  std::vector<StalledOp> stalled_ops;
  for (const auto& [key, instance] : open_) {
    PODSIM_RETURN_IF_ERROR(CheckAgreement(instance));
    StalledOp& stalled = stalled_ops.emplace_back();
    std::set<int> missing = instance.group_key ? members_.at(*instance.group_key) : std::set<int>();
    if (instance.group_key == 0) {
      for (const int device :
           topology_.Match({.type = topology_.device(instance.members[0].step.device).type()}))
        missing.insert(device);
    }
    for (const Member& member : instance.members) {
      stalled.waiting.emplace_back(member.step.device,
                                   Cat(member.call, ", ", key, ", at ", Quoted(member.step.name)));
      missing.erase(member.step.device);
    }
    stalled.missing.assign(missing.begin(), missing.end());
  }
  return stalled_ops;
}

}  // namespace podsim
