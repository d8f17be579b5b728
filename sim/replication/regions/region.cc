#include "podsim/sim/replication/regions/region.h"

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <queue>
#include <set>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/graphs/attrs.h"
#include "podsim/sim/model/op_table.h"

namespace podsim {

std::string_view RequestOf(const NodeDef& node) {
  return node.device.name() == nullptr ? std::string_view() : *node.device.name();
}

absl::StatusOr<Region> Region::Check(const Graph& graph, int node, const Topology& topology) {
  Region region(graph, node);
  if (graph.region(node) == nullptr) return region.Invalid("needs \"replicas\" and a \"body\"");
  PODSIM_RETURN_IF_ERROR(region.CheckLists());
  const auto add = [&](const std::string& name, Source::Kind kind, size_t position) {
    const auto [entry, is_new] =
        region.sources_.emplace(name, Source{kind, static_cast<int>(position)});
    return is_new ? absl::OkStatus() : region.Invalid("has two args or nodes named ", Quoted(name));
  };
  for (size_t i = 0; i < region.def().args.size(); ++i)
    PODSIM_RETURN_IF_ERROR(add(region.def().args[i].name, Source::Kind::kArg, i));
  for (size_t i = 0; i < region.body().size(); ++i) {
    const NodeDef& inner = region.body()[i];
    if (inner.op == "Replicate")
      return Refuse(Reason::kUnsupported, "the region ", Quoted(region.name()),
                    " holds the region ", Quoted(inner.name), ", and regions do not nest");
    PODSIM_RETURN_IF_ERROR(add(inner.name, Source::Kind::kBody, i));
    region.has_switch_ |= inner.op.ends_with("Switch");
    const FunctionDef* function = graph.FindFunction(inner.op);
    const std::shared_ptr<const OpDef> op = topology.spec().ops.Find(inner.op);
    region.is_stateful_.push_back(function != nullptr ? function->signature.is_stateful
                                                      : op != nullptr && op->is_stateful);
  }
  PODSIM_RETURN_IF_ERROR(region.Sort());
  return region;
}

absl::Status Region::CheckLists() const {
  if (replicas() < 1) return Invalid("needs replicas, and has ", replicas());
  if (int64_t{replicas()} * std::ssize(body()) > limits::kNodes || replicas() > limits::kDevices) {
    return Refuse(Reason::kLimitExceeded, "the region ", Quoted(name()),
                  " has more replicas or nodes than the limits of ", limits::kDevices, " and ",
                  limits::kNodes);
  }
  for (const auto& [device, entries] : def().devices) {
    if (std::ssize(entries) != replicas())
      return Invalid("has ", Counted(replicas(), "replica"), ", and ",
                     Counted(std::ssize(entries), "device"), " for ", Quoted(device));
  }
  for (const ReplicatedRegion::Arg& arg : def().args) {
    if (std::ssize(arg.inputs) != (arg.is_packed ? 1 : replicas())) {
      return Invalid("has ", Counted(replicas(), "replica"), ", and ",
                     Counted(std::ssize(arg.inputs), "input"), " for ", Quoted(arg.name));
    }
    for (const std::string& input : arg.inputs) {
      if (input.starts_with('^') || !graph_->Find(SplitInput(input).first))
        return Invalid("gives ", Quoted(arg.name), " the input ", Quoted(input),
                       ", which is no outer tensor");
    }
  }
  for (const Graph::Input input : graph_->inputs(node_)) {
    if (input.output != Graph::kControl)
      return Invalid("takes tensors as \"args\", and only control edges as \"inputs\"");
  }
  return absl::OkStatus();
}

// Kahn's topological sort, which also checks that every input exists.
absl::Status Region::Sort() {
  std::vector<int> pending(body().size());
  std::vector<std::vector<int>> consumers(body().size());
  const auto check = [&](const std::string& input, std::string_view user) {
    const Source source = SourceOf(input);
    if (source.kind == Source::Kind::kArg && SplitInput(input).second > 0)
      return Invalid("has ", user, " take ", Quoted(input), ", but an arg is one tensor");
    if (source.kind != Source::Kind::kOuter || graph_->Find(SplitInput(input).first))
      return absl::OkStatus();
    return Invalid("has ", user, " take ", Quoted(input),
                   ", which is no node of its body, no arg and no outer node");
  };
  for (const std::string& output : def().outputs) {
    if (output.starts_with('^')) return Invalid("has an output that is no tensor");
    PODSIM_RETURN_IF_ERROR(check(output, "an output"));
  }
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int i = 0; i < std::ssize(body()); ++i) {
    for (const std::string& input : body()[i].inputs) {
      PODSIM_RETURN_IF_ERROR(check(input, Quoted(body()[i].name)));
      const Source source = SourceOf(input);
      if (source.kind != Source::Kind::kBody) continue;
      const bool is_back_edge =
          body()[source.position].op == "NextIteration" && body()[i].op == "Merge";
      if (is_back_edge) continue;
      ++pending[i];
      consumers[source.position].push_back(i);
    }
    if (pending[i] == 0) ready.push(i);
  }
  while (!ready.empty()) {
    order_.push_back(ready.top());
    ready.pop();
    for (const int consumer : consumers[order_.back()]) {
      PODSIM_CHECK(pending[consumer] > 0);
      --pending[consumer];
      if (pending[consumer] == 0) ready.push(consumer);
    }
  }
  const auto stuck =
      std::find_if(pending.begin(), pending.end(), [](int count) { return count > 0; });
  if (stuck == pending.end()) return absl::OkStatus();
  return Refuse(Reason::kCycle, "the body of ", Quoted(name()), " has a cycle that ",
                Quoted(body()[stuck - pending.begin()].name), " is on or after");
}

Region::Source Region::SourceOf(std::string_view input) const {
  const auto found = sources_.find(ToAbsl(SplitInput(input).first));
  return found == sources_.end() ? Source() : found->second;
}

const std::string& Region::ArgOf(int arg, int replica) const {
  PODSIM_CHECK(replica >= 0 && replica < replicas());
  return def().args[arg].inputs[def().args[arg].is_packed ? 0 : replica];
}

const std::vector<DeviceRef>* Region::FindVirtual(std::string_view name) const {
  for (const auto& [own, entries] : def().devices) {
    if (own == name) return &entries;
  }
  return nullptr;
}

bool Region::IsForTpu() const {
  if (def().cores_per_replica || !def().arg_shardings.empty() || !def().output_shardings.empty() ||
      graph_->attr(node_, "device_assignment") != nullptr)
    return true;
  return def().devices.empty() &&
         std::any_of(body().begin(), body().end(), [](const NodeDef& node) {
           return RequestOf(node).starts_with("TPU_REPLICATED_");
         });
}

DeviceRef Region::DeviceOf(const NodeDef& node, int replica) const {
  const std::vector<DeviceRef>* entries = FindVirtual(RequestOf(node));
  // The host's name has a number or none, by the version of TensorFlow.
  if (entries == nullptr && RequestOf(node) == "TPU_REPLICATED_HOST")
    entries = FindVirtual("TPU_REPLICATED_HOST_0");
  if (entries == nullptr && RequestOf(node) == "TPU_REPLICATED_HOST_0")
    entries = FindVirtual("TPU_REPLICATED_HOST");
  PODSIM_CHECK(entries == nullptr || replica < std::ssize(*entries));
  return entries == nullptr ? node.device : (*entries)[replica];
}

bool Region::DependsOnReplica(const NodeDef& node) const {
  return DeviceOf(node, 0) != node.device || RequestOf(node).starts_with("TPU_REPLICATED_") ||
         node.op == "_TPUDeviceOrdinalPlaceholder";
}

bool Region::HasShapeOfArg(const std::string& input) const {
  const Source source = SourceOf(input);
  if (source.kind != Source::Kind::kBody) return source.kind == Source::Kind::kArg;
  const NodeDef& read = body()[source.position];
  return read.op == "ReadVariableOp" && read.device.empty() && !read.inputs.empty() &&
         SourceOf(read.inputs[0]).kind == Source::Kind::kArg;
}

std::vector<bool> Region::Invariants(bool as_tensorflow) const {
  PODSIM_CHECK(order_.size() == body().size() && is_stateful_.size() == body().size());
  std::vector<bool> is_invariant(body().size());
  // The nodes of a group are neighbours in the order, so one that stays can still hold back the
  // rest before any other node has looked at them.
  std::map<int64_t, std::vector<int>> hoisted_of_group;
  std::set<int64_t> staying_groups;
  for (const int position : order_) {
    const NodeDef& node = body()[position];
    const std::optional<int64_t> group =
        as_tensorflow ? NodeAttrs(node.attrs).Integer("_hoisted_with") : std::nullopt;
    const auto is_same_for_all = [&](const std::string& input) {
      // MLIR has no control edges here. Its reader adds them to keep effects in order.
      if (group && input.starts_with('^')) return true;
      const bool is_shape = node.op == "Shape" && &input == node.inputs.data();
      if (as_tensorflow && is_shape && HasShapeOfArg(input)) return true;
      const Source source = SourceOf(input);
      return source.kind == Source::Kind::kOuter ||
             (source.kind == Source::Kind::kBody && is_invariant[source.position]);
    };
    const bool must_stay = DependsOnReplica(node) || (!as_tensorflow && is_stateful_[position]) ||
                           (group && staying_groups.contains(*group));
    is_invariant[position] = !must_stay && std::ranges::all_of(node.inputs, is_same_for_all);
    if (!group) continue;
    if (is_invariant[position]) {
      hoisted_of_group[*group].push_back(position);
    } else if (!staying_groups.contains(*group)) {
      staying_groups.insert(*group);
      for (const int member : hoisted_of_group[*group]) is_invariant[member] = false;
    }
  }
  return is_invariant;
}

}  // namespace podsim
