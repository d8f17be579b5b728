// Graphs to plan: place, partition, cluster, replicate and tpu_rewrite.
#include <algorithm>
#include <set>

#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/scenario/fuzzing/draft.h"

namespace podsim {
namespace {

// A letter for each input and output: f32, s32 (i), pred, string, a resource, or a ref (&).
struct OpForm {
  const char* op;
  std::string_view inputs;
  std::string_view outputs;
  const char* feature = "";
  const char* attrs = "";
};

constexpr const char* kMatrixAttrs = R"({"dtype":"f32","shape":[2,2]})";
constexpr auto kOpForms = std::to_array<OpForm>({
    {"Placeholder", "", "f", "", kMatrixAttrs},
    {"Const", "", "f", "", R"({"value":{"dtype":"f32","shape":[2,2],"values":[1,2,3,4]}})"},
    {"Relu", "f", "f"},
    {"Tanh", "f", "f"},
    {"AddV2", "ff", "f"},
    {"MatMul", "ff", "f"},
    {"AddN", "fff", "f"},
    {"Identity", "f", "f", "identities"},
    {"Identity", "r", "r", "identities"},
    {"NoOp", "", "", "control"},
    {"Shape", "f", "i", "metadata"},
    {"Size", "f", "i", "metadata"},
    {"Rank", "f", "i", "metadata"},
    {"Cast", "i", "f", "metadata", R"({"DstT":"f32"})"},
    {"VarHandleOp", "", "r", "variables", kMatrixAttrs},
    {"ReadVariableOp", "r", "f", "variables", R"({"dtype":"f32"})"},
    {"AssignVariableOp", "rf", "", "variables"},
    {"AssignAddVariableOp", "rf", "", "variables"},
    {"VariableV2", "", "&", "refs", kMatrixAttrs},
    {"Assign", "&f", "&", "refs"},
    {"Identity", "&", "f", "refs"},
    {"Placeholder", "", "p", "branches", R"({"dtype":"pred","shape":[]})"},
    {"Switch", "fp", "ff", "branches"},
    {"Merge", "ff", "f", "branches"},
    {"AsString", "f", "s", "strings"},
    {"StringToNumber", "s", "f", "strings"},
});

class NodeDrafter {
 public:
  // Without `is_placed`, there are no kernels, colocations, control edges, refs or branches.
  NodeDrafter(Draft& draft, bool is_placed) : draft_(draft), is_placed_(is_placed) {}

  void Offer(char type, std::string tensor) { tensors_[type].push_back(std::move(tensor)); }
  const std::vector<std::string>& tensors(char type) { return tensors_[type]; }

  // Empty if the scope leaves no op.
  Members Next(std::string_view prefix, bool is_inside = false) {
    std::vector<const OpForm*> forms;
    for (const OpForm& form : kOpForms) {
      if (IsPossible(form, is_inside)) forms.push_back(&form);
    }
    if (forms.empty() && !names_.empty()) return {};
    // An empty graph would agree while it tested nothing. This one is outside the scope.
    if (forms.empty()) forms.push_back(&kOpForms[1]);
    const OpForm& form = *draft_.Pick(forms);
    const std::string name = Cat(prefix, names_.size());
    std::vector<std::string> inputs;
    for (const char type : form.inputs) {
      const std::vector<std::string>& known = tensors_[type];
      inputs.push_back(draft_.Sometimes("chains", 60) ? known.back() : draft_.Pick(known));
    }
    if (std::string_view(form.op) == "Switch") {
      // TensorFlow's Partition puts a Switch that follows a Switch where its addresses happen to
      // lead.
      if (!chains_switches && switches_.contains(SplitInput(inputs[0]).first))
        inputs[0] = tensors_['f'][0];
      switches_.insert(name);
    }
    if (is_placed_ && !names_.empty() && draft_.Sometimes("control", 20))
      inputs.push_back("^" + draft_.Pick(names_));
    if (!inputs.empty() && draft_.MakesMistake(1))
      inputs.back() = draft_.Pick<std::string>({"missing", name});
    Members node = {{"name", JsonOf(name)},
                    {"op", JsonOf(form.op)},
                    {"inputs", inputs.empty() ? "" : JsonOf(inputs)},
                    {"attrs", form.attrs}};
    if (is_placed_) AddConstraints(form, node);
    for (size_t i = 0; i < form.outputs.size(); ++i)
      Offer(form.outputs[i], i == 0 ? name : Cat(name, ":", i));
    names_.push_back(name);
    return node;
  }

  bool chains_switches = true;

 private:
  bool IsPossible(const OpForm& form, bool is_inside) {
    const std::string_view feature = form.feature;
    const std::string_view op = form.op;
    if (!is_placed_ && (feature == "refs" || feature == "branches" || feature == "control"))
      return false;
    if (is_inside && (op == "Placeholder" || op == "VarHandleOp")) return false;
    return draft_.Allows(op) && (feature.empty() || draft_.Has(feature)) &&
           std::ranges::none_of(form.inputs, [&](char type) { return tensors_[type].empty(); });
  }

  void AddConstraints(const OpForm& form, Members& node) {
    const int percent = draft_.Has("many requests") ? 50 : 15;
    if (draft_.Chance(percent)) node.emplace_back("device", JsonOf(DrawDeviceName(draft_)));
    std::vector<std::string> groups;
    while (groups.size() < 2 && !names_.empty() && draft_.Sometimes("colocation", 25))
      groups.push_back(draft_.Chance(15) ? "label" : draft_.Pick(names_));
    if (!groups.empty()) node.emplace_back("colocate_with", JsonOf(groups));
    if (draft_.Has("op table")) return;
    std::vector<std::string> kernels = {"CPU"};
    if (std::string_view(form.feature) != "strings" && !draft_.Sometimes("few kernels", 15))
      kernels.emplace_back("GPU");
    for (const char* type : {"TPU", "XLA_CPU", "XLA_GPU"}) {
      if (draft_.Has("rare types") && !draft_.topology().Match({.type = type}).empty() &&
          draft_.Chance(70))
        kernels.emplace_back(type);
    }
    if (kernels.size() > 1 && draft_.Sometimes("few kernels", 8)) kernels.erase(kernels.begin());
    node.emplace_back("kernels", JsonOf(kernels));
  }

  Draft& draft_;
  bool is_placed_;
  std::map<char, std::vector<std::string>> tensors_;
  std::vector<std::string> names_;
  std::set<std::string, std::less<>> switches_;
};

// The step's options come first, so that they stay when the graph's choices shrink.
void DraftPlacedGraph(Draft& draft, const char* kind, Members step) {
  UseHosts(draft, /*only_cpus_and_gpus=*/std::string_view(kind) == "cluster");
  step.emplace_back("soft_placement", draft.Flag());
  if (draft.Sometimes("default device", 40))
    step.emplace_back(
        "default_device",
        JsonOf(draft.topology().full_name(draft.Below(draft.topology().device_count()))));
  draft.AddStep(kind, step);
  NodeDrafter nodes(draft, /*is_placed=*/true);
  nodes.chains_switches = std::string_view(kind) != "partition";
  for (int left = draft.Sized(1, draft.MostNodes(30)); left > 0; --left) {
    if (const Members node = nodes.Next("n"); !node.empty()) draft.AddNode(node);
  }
  if (draft.Has("any order")) draft.ShuffleNodes();
}

std::string DraftArgs(Draft& draft, int replicas, NodeDrafter& body) {
  Members args;
  for (const char type :
       std::string_view(draft.Has("variables") ? "frf" : "ff").substr(0, draft.Between(1, 3))) {
    const std::string name = Cat("a", args.size());
    const bool is_packed = draft.Chance(30);
    std::vector<std::string> inputs(is_packed ? 1 : replicas + (draft.MakesMistake(5) ? 1 : 0));
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = Cat(name, "_", i);
      draft.AddNode({{"name", JsonOf(inputs[i])},
                     {"op", JsonOf(type == 'r' ? "VarHandleOp" : "Placeholder")},
                     {"attrs", kMatrixAttrs}});
    }
    args.emplace_back(name, is_packed ? JsonOf(inputs[0]) : JsonOf(inputs));
    body.Offer(type, name);
  }
  return ObjectOf(args);
}

// Each body node may ask for one of `devices`.
void DraftRegion(Draft& draft, int replicas, const std::vector<std::string>& devices,
                 Members region) {
  NodeDrafter nodes(draft, /*is_placed=*/false);
  for (int left = draft.Sized(0, 4); left > 0; --left) {
    if (const Members node = nodes.Next("outer"); !node.empty()) draft.AddNode(node);
  }
  const std::string args = DraftArgs(draft, replicas, nodes);
  std::vector<std::string> body;
  for (int left = draft.Sized(1, draft.MostNodes(12)); left > 0; --left) {
    Members node = nodes.Next("inner", /*is_inside=*/true);
    if (node.empty()) break;
    if (!devices.empty() && draft.Chance(35))
      node.emplace_back("device", JsonOf(draft.Pick(devices)));
    body.push_back(ObjectOf(node));
  }
  region.insert(
      region.begin(),
      {{"name", JsonOf("step")}, {"op", JsonOf("Replicate")}, {"replicas", Cat(replicas)}});
  region.insert(region.end(), {{"args", args},
                               {"body", Bracketed(body)},
                               {"outputs", JsonOf(std::array{nodes.tensors('f').back()})}});
  draft.AddNode(region);
}

}  // namespace

void DraftPlace(Draft& draft) { DraftPlacedGraph(draft, "place", {}); }

void DraftPartition(Draft& draft) {
  DraftPlacedGraph(draft, "partition", {{"by", draft.Chance(40) ? JsonOf("host") : ""}});
}

void DraftCluster(Draft& draft) {
  DraftPlacedGraph(draft, "cluster",
                   {{"min_size", Cat(draft.Between(1, 4))}, {"cpu_global_jit", draft.Flag(30)}});
}

void DraftReplicate(Draft& draft) {
  UseHosts(draft, /*only_cpus_and_gpus=*/false);
  const auto any_device = [&] {
    return draft.topology().full_name(draft.Below(draft.topology().device_count()));
  };
  const int replicas = draft.MakesMistake(5) ? 1 : draft.Sized(2, 5);
  Members virtuals;
  std::vector<std::string> devices = {any_device()};
  for (int left = draft.Below(4); left > 0; --left) {
    std::vector<std::string> entries(replicas + (draft.MakesMistake(5) ? 1 : 0));
    std::ranges::generate(entries, any_device);
    devices.push_back(left == 2 ? "TPU_REPLICATED_HOST_0" : Cat("TPU_REPLICATED_CORE_", left / 2));
    virtuals.emplace_back(devices.back(), JsonOf(entries));
  }
  DraftRegion(draft, replicas, devices, {{"devices", ObjectOf(virtuals)}});
  draft.AddStep("replicate", {});
}

void DraftTpuRewrite(Draft& draft) {
  const std::vector<std::vector<int>> places = UseTpus(draft, 8);
  const int cores = draft.Between(1, std::min(2, draft.count()));
  const int replicas = draft.Between(1, std::min(8, draft.count()) / cores);
  const std::vector<int> order = draft.Shuffled(CountUp(draft.count()));
  std::vector<int> assignment;
  for (int i = 0; i < replicas * cores; ++i) {
    const std::vector<int>& place = places[order[draft.MakesMistake(5) ? 0 : i]];
    assignment.insert(assignment.end(), place.begin(), place.end());
  }
  const std::string sharding =
      draft.Pick({"{replicated}", "{maximal device=0}", "{maximal device=1}", "{devices=[2,1]0,1}",
                  "{devices=[1,2]1,0}"});
  DraftRegion(draft, replicas, {},
              {{"cores_per_replica", Cat(cores)},
               {"arg_shardings", cores == 1 ? "" : ObjectOf({{"a0", JsonOf(sharding)}})}});
  draft.AddStep("tpu_rewrite", {{"device_assignment", JsonOf(assignment)}});
}

}  // namespace podsim
