#include "podsim/sim/placement/internal/diagnosis.h"

#include <algorithm>
#include <set>

#include "podsim/sim/base/refusal_details.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/indexing.h"

namespace podsim {
namespace {

// A name for each field that is set, with that field alone.
std::vector<DeviceName> FieldsOf(const DeviceName& name) {
  std::vector<DeviceName> fields = {{.type = name.type},
                                    {.id = name.id},
                                    {.job = name.job},
                                    {.replica = name.replica},
                                    {.task = name.task}};
  std::erase(fields, DeviceName());
  return fields;
}

std::string Spelled(const DeviceName& name) {
  return name.id && !name.type ? Cat(name.ToString(), "/device:*:", *name.id) : name.ToString();
}

// " for T=f32"
std::string DescribeDTypes(const Signature& signature) {
  std::vector<std::string> attrs;
  for (size_t attr = 0; attr < signature.attr_dtypes.size(); ++attr) {
    for (int number = 0; number < kDTypeCount; ++number) {
      const auto dtype = static_cast<DType>(number);
      if ((signature.attr_dtypes[attr] & SetOf(dtype)) == 0) continue;
      attrs.push_back(Cat(signature.op->attrs[attr].name, "=", NameOf(dtype)));
    }
  }
  return attrs.empty() ? "" : Cat(" for ", ListSome(attrs));
}

}  // namespace

Diagnosis::Diagnosis(Colocation& groups, ConstraintTable& table)
    : groups_(groups),
      table_(table),
      graph_(groups.graph().graph()),
      topology_(table.topology()),
      ties_(graph_, groups.ties()) {}

std::string Diagnosis::Name(int node) const { return Quoted(graph_.name(node)); }

std::string Diagnosis::Asks(int node) const {
  return Cat("\n  ", Name(node), " asks for ", Spelled(RequestOf(node)));
}

std::string Diagnosis::Runs(int node) const {
  const std::string subject = Cat("\n  ", groups_.graph().Describe(node));
  if (groups_.is_host_only(node)) return Cat(subject, " takes data that only a CPU can hold");
  return Cat(
      subject, " has kernels here only on ", table_.KernelNames(groups_.of_node(node).kernels),
      graph_.kernels(node) == nullptr ? DescribeDTypes(groups_.graph().signature(node)) : "");
}

absl::Status Diagnosis::NoKernel(int node) const {
  const Signature& signature = groups_.graph().signature(node);
  std::set<std::string> elsewhere;
  if (const auto* listed = graph_.kernels(node)) {
    elsewhere.insert(listed->begin(), listed->end());
  } else {
    for (const OpDef::Kernel& kernel : signature.op->kernels) {
      if (signature.KernelPriority(kernel.device_type)) elsewhere.insert(kernel.device_type);
    }
  }
  return WithNodes(
      Refuse(Reason::kNoKernel, groups_.graph().Describe(node), " has no kernel",
             DescribeDTypes(signature), " on ", Join(table_.types(), " or "), "\n  ",
             elsewhere.empty() ? "It has none on any device type. Try other dtypes"
                               : Cat("It runs on ", ListSome({elsewhere.begin(), elsewhere.end()}),
                                     ". Add such a device"),
             ", or give the node \"kernels\"."),
      {std::string(graph_.name(node))});
}

// Finds two nodes to blame. For each field of one group's demand that the other group contradicts,
// it searches from the nodes that ask for that field to a node that contradicts it. The shortest
// chain of ties wins.
absl::Status Diagnosis::NamesClash(const Tie& tie, bool of_pins) {
  const auto demand = [&](const Constraint& constraint) -> const DeviceName& {
    return table_.name(of_pins ? constraint.pin : constraint.request);
  };
  const int their_group = groups_.GroupOf(tie.other);
  const int our_group = groups_.GroupOf(tie.node);
  const std::vector<int> members = ties_.Reachable(tie.node);
  TieGraph::Chain best;
  for (const DeviceName& field : FieldsOf(demand(groups_.of_group(their_group)))) {
    const auto clashes = [&](const Constraint& with) {
      return !MergeDeviceNames(field, demand(with), !of_pins && table_.soft()).ok();
    };
    if (!clashes(groups_.of_group(our_group))) continue;
    std::vector<int> starts;
    std::copy_if(members.begin(), members.end(), std::back_inserter(starts), [&](int node) {
      return groups_.GroupOf(node) == their_group && field.Matches(demand(groups_.of_node(node)));
    });
    const TieGraph::Chain chain = ties_.Search(starts, [&](int node) {
      return groups_.GroupOf(node) == our_group && clashes(groups_.of_node(node));
    });
    if (chain.to == Graph::kNone) continue;
    if (best.to == Graph::kNone || chain.ties.size() < best.ties.size()) best = chain;
  }
  // A skipped join can leave a group with a demand that none of its members made.
  if (best.to == Graph::kNone) best = {tie.other, tie.node, {tie}};
  const bool is_binding = tie.kind != Tie::Kind::kLabel;
  return WithNodes(Refuse(Reason::kColocationConflict, Name(best.from), " and ", Name(best.to),
                          " must share a device, but ask for different ones", Asks(best.from),
                          ties_.Describe(best), Asks(best.to), "\n  Drop one request",
                          is_binding ? ": no option moves a variable away from its users."
                                     : ", or set \"soft_placement\": true."),
                   {std::string(graph_.name(best.from)), std::string(graph_.name(best.to))});
}

// A greedy set cover: takes each member that rules out a type that is still left, and then drops,
// last first, any that the others make redundant.
std::vector<int> Diagnosis::RuleOut(const std::vector<int>& members,
                                    const std::vector<int>& types) const {
  const auto lacks = [&](int node, int type) {
    return !table_.kernels(groups_.of_node(node).kernels).contains(type);
  };
  std::vector<int> culprits;
  std::vector<int> left = types;
  for (const int node : members) {
    const size_t ruled_out = std::erase_if(left, [&](int type) { return lacks(node, type); });
    if (ruled_out > 0) culprits.push_back(node);
  }
  if (!left.empty()) return {};
  for (ptrdiff_t i = std::ssize(culprits) - 1; i >= 0; --i) {
    const bool is_spare = std::all_of(types.begin(), types.end(), [&](int type) {
      return std::any_of(culprits.begin(), culprits.end(),
                         [&](int node) { return node != culprits[i] && lacks(node, type); });
    });
    if (is_spare) culprits.erase(culprits.begin() + i);
  }
  return culprits;
}

std::string Diagnosis::ChainsFrom(const std::vector<int>& starts,
                                  const std::vector<int>& culprits) const {
  std::string text;
  for (const int culprit : culprits) {
    Append(text, ties_.Describe(ties_.Search(starts, [&](int node) { return node == culprit; })),
           Runs(culprit));
  }
  return text;
}

absl::Status Diagnosis::NoCommonKernel(const Tie& tie) {
  std::vector<int> culprits =
      RuleOut(ties_.Reachable(tie.node), CountUp(std::ssize(table_.types())));
  if (culprits.empty()) culprits = {tie.other, tie.node};
  std::vector<std::string> names;
  std::vector<std::string> at_fault;
  for (const int node : culprits) {
    names.push_back(Name(node));
    at_fault.emplace_back(graph_.name(node));
  }
  return WithNodes(
      Refuse(Reason::kColocationConflict, Join(names, " and "),
             " must share a device, but no device type runs them all",
             ChainsFrom({culprits[0]}, culprits), "\n  Break the tie, or add a kernel",
             tie.kind == Tie::Kind::kLabel ? ", or set \"soft_placement\": true." : "."),
      at_fault);
}

// Walks the ties from `node` until each field of its group's request has a node that asked for it.
std::vector<int> Diagnosis::Requesters(int node) {
  std::vector<DeviceName> fields = FieldsOf(table_.name(GroupConstraint(node).request));
  std::vector<int> requesters;
  ties_.Search({node}, [&](int member) {
    const auto gives = [&](const DeviceName& field) { return field.Matches(RequestOf(member)); };
    const size_t explained = std::erase_if(fields, gives);
    if (explained > 0) requesters.push_back(member);
    return fields.empty();
  });
  return requesters;
}

// Tells three causes apart, in this order: the matching devices lack a kernel for some member,
// they are of a type that a request must name, or no device matches at all.
absl::Status Diagnosis::NoCandidate(int node) {
  const Constraint constraint = GroupConstraint(node);
  const DeviceName asked = table_.name(constraint.request);
  const std::vector<int> matches = topology_.Match(table_.soft() ? asked.Host() : asked);
  std::set<int> types;
  for (const int device : matches) types.insert(table_.type_of(device));
  std::vector<int> culprits = RuleOut(ties_.Reachable(node), {types.begin(), types.end()});

  const int anchor = culprits.empty() ? node : culprits[0];
  const std::vector<int> requesters = Requesters(anchor);
  std::string lines = ChainsFrom({anchor}, culprits);
  for (const int requester : requesters) {
    const std::vector<int> start = {culprits.empty() ? requesters[0] : anchor};
    Append(lines, ties_.Describe(ties_.Search(start, [&](int n) { return n == requester; })),
           Asks(requester));
  }
  const bool soft_helps = !table_.soft() && !topology_.Match(asked.Host()).empty();
  const std::string way_out =
      Cat("\n  Change the request", soft_helps ? ", or set \"soft_placement\": true." : ".");
  if (!culprits.empty()) {
    return WithNodes(
        Refuse(Reason::kNoKernel, groups_.graph().Describe(anchor), " has no kernel on ",
               Spelled(asked), ", where it must run", lines, way_out),
        {std::string(graph_.name(anchor))});
  }
  const std::string subject(graph_.name(requesters.empty() ? node : requesters[0]));
  if (!matches.empty()) {
    return WithNodes(
        Refuse(Reason::kNoMatchingDevice, Quoted(subject), " finds no device at ", Spelled(asked),
               lines,
               "\n  TensorFlow uses a TPU or an XLA device only where a request names its type."),
        {subject});
  }
  // Short names leave the host out, which would hide the cause where it is the host that is
  // missing.
  const bool lacks_host = topology_.Match(asked.Host()).empty();
  std::vector<std::string> present;
  for (const Topology::Host& host : topology_.hosts()) {
    if (lacks_host) present.push_back(host.name);
  }
  for (const int device : topology_.Match(asked.Host()))
    present.push_back(topology_.ShortName(device));
  return WithNodes(
      Refuse(Reason::kNoMatchingDevice, Quoted(subject), " must run on ", Spelled(asked),
             ", which matches no device", lines,
             lacks_host ? Cat("\n  No host is ", asked.Host().ToString(), ". There are ")
                        : "\n  There are ",
             ListSome(present),
             lacks_host ? "\n  Give the topology that host, or change the request." : way_out),
      {subject});
}

std::string Diagnosis::DescribeRule(const Decision& decision, const Candidates& candidates) const {
  if (candidates.count == 1) return "it is the only candidate";
  const std::string node = Name(decision.node);
  switch (decision.rule) {
    case Decision::Rule::kMetadataInput:
      return Cat(node, " reads only a shape, and so follows its input");
    case Decision::Rule::kIdentityInput:
      return Cat(node, " is an Identity between nodes with one request, and so follows its input");
    case Decision::Rule::kConsumers:
      return Cat(node, " has no inputs, and so follows its consumers");
    case Decision::Rule::kPreference:
      break;
  }
  if (decision.device == table_.default_device()) return "the default device is a candidate";
  if (table_.kernels(candidates.kernels).at(table_.type_of(decision.device)) > 0) {
    return "the kernel with the highest priority wins, and then the first name";
  }
  return "the device type with the highest priority wins, and then the first name";
}

std::string Diagnosis::Explain(int node, const Decision& decision) {
  const Constraint constraint = GroupConstraint(node);
  const Candidates candidates = table_.CandidatesOf(constraint);
  std::string text =
      Cat(groups_.graph().Describe(node), " is on ", topology_.full_name(decision.device),
          "\n  request: ", RequestOf(node).IsEmpty() ? "none" : Spelled(RequestOf(node)),
          "\n  kernels: ", table_.KernelNames(groups_.of_node(node).kernels));
  const std::vector<int> members = ties_.Reachable(node);
  std::vector<std::string> others;
  for (size_t i = 1; i < members.size(); ++i) others.push_back(Name(members[i]));
  Append(text, "\n  group: ", others.empty() ? "alone" : Cat("with ", ListSome(others)));
  for (const int requester : Requesters(node)) {
    if (requester == node) continue;
    Append(text, ties_.Describe(ties_.Search({node}, [&](int n) { return n == requester; })),
           Asks(requester));
  }
  std::vector<int> lost;
  for (const auto& [type, priority] : table_.kernels(groups_.of_node(node).kernels)) {
    if (!table_.kernels(constraint.kernels).contains(type)) lost.push_back(type);
  }
  Append(text, ChainsFrom({node}, RuleOut(members, lost)));
  if (candidates.kernels != constraint.kernels) {
    Append(text, "\n  no request names a TPU or an XLA device, so those are passed over");
  }
  if (candidates.name != constraint.request) {
    Append(text, "\n  soft placement: no device at ", Spelled(table_.name(constraint.request)),
           " can run the group");
  }
  return Cat(text, "\n  candidates: ", Counted(candidates.count, "device"), " of type ",
             table_.name(candidates.name).type.value_or(table_.KernelNames(candidates.kernels)),
             "\n  rule: ", DescribeRule(decision, candidates));
}

std::string Diagnosis::Overridden(int node, int device) {
  const DeviceName& request = RequestOf(node);
  const std::vector<int> matches = topology_.Match(request);
  const auto any_runs = [&](int set) {
    return std::any_of(matches.begin(), matches.end(), [&](int match) {
      return table_.kernels(set).contains(table_.type_of(match));
    });
  };
  const char* cause = "it must share a device with a node that asks for another";
  if (!any_runs(GroupConstraint(node).kernels)) cause = "a node of its group has no kernel there";
  if (!any_runs(groups_.of_node(node).kernels)) cause = "it has no kernel there";
  if (matches.empty()) cause = "there is no such device";
  return Cat(Name(node), " asks for ", Spelled(request), " but is on ", topology_.ShortName(device),
             ": ", cause);
}

std::string Diagnosis::Skipped(const Tie& tie) const {
  return Cat(ties_.Describe(tie), ", but soft placement parted them: their demands conflict");
}

}  // namespace podsim
