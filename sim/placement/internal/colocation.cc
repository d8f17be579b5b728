// A union-find over the nodes, in which each root holds its group's constraint: the device name
// that was requested, the part of it that a resource pins, and the device types that have kernels
// for all members. Two nodes are joined if a resource, a ref or a dataset passes between them, or
// if they mention one `colocate_with` label. Soft merging depends on the order of joins, so that
// order is TensorFlow's.
#include "podsim/sim/placement/internal/colocation.h"

#include <algorithm>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/placement/internal/diagnosis.h"

namespace podsim {
namespace {

// What a variant tensor holds.
enum class Payload : uint8_t { kUnknown, kDataset, kHostList, kDeviceList };

bool Has(const std::vector<TensorType>& types, DType dtype) {
  return std::any_of(types.begin(), types.end(), [&](TensorType t) { return t.dtype == dtype; });
}

// A variable, a queue or the like, which soft placement may not move from its request.
bool MakesResource(const Signature& signature) {
  if (!IsSource(signature)) return false;
  const TensorType output = signature.outputs[0];
  return output.is_ref || output.dtype == DType::kResource;
}

Payload ListPayload(const Graph& graph, int node) {
  const AttrValue* attr = graph.attr(node, "element_dtype");
  const std::string* name = attr == nullptr ? nullptr : attr->get<std::string>();
  const std::optional<DType> dtype = name == nullptr ? std::nullopt : ParseDType(*name);
  if (!dtype || dtype == DType::kVariant) return Payload::kUnknown;
  return dtype == DType::kString || dtype == DType::kResource ? Payload::kHostList
                                                              : Payload::kDeviceList;
}

}  // namespace

Colocation::Colocation(const CheckedGraph& graph, ConstraintTable& table)
    : graph_(graph),
      table_(table),
      traits_(graph.graph().op_count()),
      own_(graph.graph().size()),
      parent_(CountUp(graph.graph().size())),
      rank_(graph.graph().size()),
      is_host_only_(graph.graph().size()) {}

absl::Status Colocation::Run() {
  PODSIM_RETURN_IF_ERROR(StartGroups());
  for (const bool back_edges : {false, true}) {
    for (const int node : graph_.order()) PODSIM_RETURN_IF_ERROR(JoinAlongInputs(node, back_edges));
  }
  KeepHostOnlyVariantsOnCpu();
  return JoinByLabels();
}

int Colocation::GroupOf(int node) {
  // Path halving.
  while (parent_[node] != node) {
    const int grandparent = parent_[parent_[node]];
    parent_[node] = grandparent;
    node = grandparent;
  }
  return node;
}

absl::Status Colocation::StartGroups() {
  const Graph& graph = graph_.graph();
  // Many nodes share a request, a signature or a list of kernels, so each is looked up once.
  constexpr int kUnseen = -1;
  std::vector<int> requests(graph.device_count(), kUnseen);
  std::vector<int> by_signature(graph_.signature_count(), kUnseen);
  std::vector<int> by_list;
  for (const int node : graph_.order()) {
    const Signature& signature = graph_.signature(node);
    int& request = requests[graph.device_number(node)];
    if (request == kUnseen) {
      const absl::StatusOr<DeviceName> name = table_.topology().NameOf(graph.device(node));
      if (!name.ok())
        return WithContext(Cat("the device of ", graph_.Describe(node)), name.status());
      request = table_.Intern(*name);
    }
    int& from_table = by_signature[graph_.signature_number(node)];
    if (from_table == kUnseen) {
      from_table = table_.KernelsOf(signature);
      traits_[graph.op_number(node)] = OpTraits::Of(graph.op(node));
      if (traits(node).is_call && Has(signature.outputs, DType::kResource)) {
        return Refuse(Reason::kUnsupported, graph_.Describe(node),
                      " returns a resource. TensorFlow places such a call by the body of its "
                      "function, and podsim does not");
      }
    }
    const int list = graph.kernels_number(node);
    // Lists are numbered in order of first use, which need not be this order.
    if (list >= std::ssize(by_list)) by_list.resize(list + 1, kUnseen);
    if (list != Graph::kNone && by_list[list] == kUnseen) {
      by_list[list] = table_.KernelsOf(*graph.kernels(node));
    }
    const bool has_own_list = list != Graph::kNone;
    int kernels = has_own_list ? by_list[list] : from_table;
    if (table_.kernels(kernels).empty())
      kernels = table_.RemoteKernels(request, has_own_list ? nullptr : signature.op.get());
    own_[node] = {
        .request = request, .pin = MakesResource(signature) ? request : 0, .kernels = kernels};
    if (table_.kernels(kernels).empty()) return Diagnosis(*this, table_).NoKernel(node);
  }
  // Every node has its constraint.
  PODSIM_CHECK(graph_.order().size() == own_.size());
  groups_ = own_;
  return absl::OkStatus();
}

absl::Status Colocation::JoinAlongInputs(int node, bool back_edges) {
  const std::vector<TensorType>& types = graph_.signature(node).inputs;
  for (int i = 0; i < std::ssize(types); ++i) {
    const TensorType type = types[i];
    if (!type.is_ref && type.dtype != DType::kResource && type.dtype != DType::kVariant) continue;
    const Graph::Input input = graph_.graph().inputs(node)[i];
    if (graph_.IsBackEdge(node, input) != back_edges) continue;
    Tie tie{type.is_ref ? Tie::Kind::kRef : Tie::Kind::kResource, node, graph_.producer(input), i};
    if (type.dtype == DType::kVariant && !type.is_ref) {
      if (!traits(node).makes_dataset || !traits(tie.other).makes_dataset) continue;
      tie.kind = Tie::Kind::kDataset;
    } else if (traits(node).takes_remote_resources) {
      continue;
    }
    PODSIM_RETURN_IF_ERROR(JoinAlongEdge(tie));
  }
  return absl::OkStatus();
}

absl::Status Colocation::JoinAlongEdge(const Tie& tie) {
  const Constraint producer = groups_[GroupOf(tie.other)];
  Constraint& consumer = groups_[GroupOf(tie.node)];
  // Where the two requests differ, the resource's wins, as far as the consumer is not pinned.
  if (!table_.Merge(producer.request, consumer.request, /*soft=*/false)) {
    consumer.request = table_.Override(producer.request, consumer.pin);
  }
  const Clash clash = Join(tie.other, tie.node);
  if (clash != Clash::kNone) return Conflict(clash, tie);
  ties_.push_back(tie);
  return absl::OkStatus();
}

void Colocation::KeepHostOnlyVariantsOnCpu() {
  std::vector<Payload> payloads(own_.size());
  for (const int node : graph_.order()) {
    const std::vector<TensorType>& types = graph_.signature(node).inputs;
    Payload& payload = payloads[node];
    if (traits(node).makes_dataset) payload = Payload::kDataset;
    if (traits(node).is_tensor_list) payload = ListPayload(graph_.graph(), node);
    if (!Has(types, DType::kVariant)) continue;
    for (size_t i = 0; i < types.size() && payload == Payload::kUnknown; ++i) {
      if (types[i].dtype != DType::kVariant) continue;
      payload = payloads[graph_.producer(graph_.graph().inputs(node)[i])];
    }
    const bool forwards_dataset = payload == Payload::kDataset && traits(node).forwards;
    if (payload == Payload::kHostList || forwards_dataset) {
      is_host_only_[node] = true;
      for (Constraint* constraint : {&own_[node], &groups_[GroupOf(node)]}) {
        constraint->kernels = table_.OnlyCpu(constraint->kernels);
      }
    }
  }
}

absl::Status Colocation::JoinByLabels() {
  const Graph& graph = graph_.graph();
  std::vector<int> first_to_mention(graph.label_count(), Graph::kNone);
  const auto mention = [&](int node, int label) {
    int& first = first_to_mention[label];
    if (first == Graph::kNone) first = node;
    if (first == node) return absl::OkStatus();
    const Tie tie{Tie::Kind::kLabel, node, first, label};
    const Clash clash = Join(node, first);
    if (clash == Clash::kNone) {
      ties_.push_back(tie);
    } else if (table_.soft()) {
      skipped_.push_back(tie);
    } else {
      return Conflict(clash, tie);
    }
    return absl::OkStatus();
  };
  for (const int node : graph_.order()) {
    for (const int label : graph.colocate_with(node)) PODSIM_RETURN_IF_ERROR(mention(node, label));
    PODSIM_RETURN_IF_ERROR(mention(node, graph.label_of(node)));
  }
  return absl::OkStatus();
}

Colocation::Clash Colocation::Join(int first, int second) {
  int root = GroupOf(first);
  int child = GroupOf(second);
  if (root == child) return Clash::kNone;
  if (rank_[root] < rank_[child]) std::swap(root, child);
  Constraint& ours = groups_[root];
  const Constraint& theirs = groups_[child];
  const std::optional<int> pin = table_.Merge(ours.pin, theirs.pin, /*soft=*/false);
  if (!pin) return Clash::kPins;
  const std::optional<int> request = table_.Merge(ours.request, theirs.request, table_.soft());
  if (!request) return Clash::kRequests;
  // As in TensorFlow, the deeper group keeps the merged names even if the kernels then clash.
  ours.pin = *pin;
  ours.request = table_.Override(*request, *pin);
  const int kernels = table_.Intersect(ours.kernels, theirs.kernels);
  if (table_.kernels(kernels).empty()) return Clash::kKernels;
  ours.kernels = kernels;
  parent_[child] = root;
  if (rank_[root] == rank_[child]) ++rank_[root];
  return Clash::kNone;
}

absl::Status Colocation::Conflict(Clash clash, const Tie& tie) {
  ties_.push_back(tie);
  Diagnosis diagnosis(*this, table_);
  return clash == Clash::kKernels ? diagnosis.NoCommonKernel(tie)
                                  : diagnosis.NamesClash(tie, clash == Clash::kPins);
}

}  // namespace podsim
