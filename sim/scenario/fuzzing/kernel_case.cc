#include "podsim/sim/scenario/fuzzing/kernel_case.h"

#include <algorithm>
#include <utility>

#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

constexpr std::string_view kToleranceOfWideFloats = R"({"rel":1e-4,"abs":1e-4})";
constexpr std::string_view kToleranceOfNarrowFloats = R"({"rel":0.06,"abs":0.06})";

std::vector<DType> StandardDTypesIn(DTypeSet set) {
  using enum DType;
  std::vector<DType> dtypes = {kF32, kS32, kF64, kS64, kF16, kBf16, kS8,
                               kU8,  kS16, kU16, kU32, kU64, kPred};
  std::erase_if(dtypes, [&](DType dtype) { return (set & SetOf(dtype)) == 0; });
  return dtypes;
}

// For each CPU kernel that has values: what each type attr may be. An op without one gets a row
// too.
std::vector<std::map<int, DTypeSet>> CpuKernelTypes(const OpDef& op) {
  std::map<int, DTypeSet> declared;
  for (int attr = 0; attr < std::ssize(op.attrs); ++attr) {
    if (op.attrs[attr].kind == OpDef::Attr::Kind::kType)
      declared[attr] = op.attrs[attr].allowed == 0 ? ~DTypeSet{0} : op.attrs[attr].allowed;
  }
  std::vector<std::map<int, DTypeSet>> rows;
  for (const OpDef::Kernel& kernel : op.kernels) {
    std::map<int, DTypeSet> row = declared;
    for (const auto& [attr, set] : kernel.constraints) {
      if (row.contains(attr)) row[attr] &= set;
    }
    const auto has_values = [](const auto& entry) {
      return !StandardDTypesIn(entry.second).empty();
    };
    if (kernel.device_type == "CPU" && std::ranges::all_of(row, has_values)) rows.push_back(row);
  }
  if (rows.empty()) rows.push_back(declared);
  return rows;
}

std::vector<std::pair<std::string_view, const KernelRecipe*>> RecipesByOp() {
  std::vector<std::pair<std::string_view, const KernelRecipe*>> all;
  for (const auto recipes :
       {ArithmeticRecipes(), ArrayRecipes(), IndexingRecipes(), ImageRecipes(), StateRecipes()}) {
    for (const KernelRecipe& recipe : recipes) {
      for (const std::string_view op : Split(recipe.ops, ' ')) all.emplace_back(op, &recipe);
    }
  }
  return all;
}

// Of the op whose turn it is.
KernelCase WriteKernelCase(Draft& draft, std::string prefix) {
  static const auto kAll = RecipesByOp();
  auto allowed = kAll;
  std::erase_if(allowed, [&](const auto& entry) { return !draft.Allows(entry.first); });
  const auto [op, recipe] = draft.InTurn(allowed.empty() ? kAll : allowed);
  KernelCase kernel(draft, op, std::move(prefix));
  recipe->write(kernel);
  return kernel;
}

void AddKernelRun(Draft& draft, const KernelRun& run) {
  draft.AddStep("run", {{"feeds", run.feeds.empty() ? "" : ObjectOf(run.feeds)},
                        {"fetch", JsonOf(run.fetch)},
                        {"tolerance", run.tolerance}});
}

}  // namespace

KernelCase::KernelCase(Draft& draft, std::string_view op, std::string prefix)
    : draft_(draft), op_(OpTable().Find(op)), prefix_(std::move(prefix)) {
  PODSIM_CHECK(op_ != nullptr);
  allowed_ = draft.Pick(CpuKernelTypes(*op_));
}

Shape KernelCase::Narrowed(Shape shape) {
  if (!draft_.Has("broadcasts")) return shape;
  for (int64_t& size : shape) size = draft_.Chance(30) ? 1 : size;
  shape.erase(shape.begin(), shape.begin() + draft_.Below(std::ssize(shape) + 1));
  return shape;
}

int64_t KernelCase::Written(int axis, size_t rank) {
  if (draft_.MakesMistake(8)) return static_cast<int64_t>(rank);
  return draft_.Chance(30) ? axis - static_cast<int64_t>(rank) : axis;
}

const OpDef::Arg& KernelCase::NextArg() const {
  PODSIM_CHECK(next_arg_ < op_->inputs.size());
  return op_->inputs[next_arg_];
}

DType KernelCase::Choose(int attr, const std::vector<DType>& wanted) {
  if (const auto known = chosen_.find(attr); known != chosen_.end()) return known->second;
  // A list of types, and an attr that the op lacks, are f32.
  const DTypeSet allowed = allowed_.contains(attr) ? allowed_[attr] : SetOf(DType::kF32);
  std::vector<DType> dtypes = wanted;
  std::erase_if(dtypes, [&](DType dtype) { return (allowed & SetOf(dtype)) == 0; });
  if (dtypes.empty()) dtypes = StandardDTypesIn(allowed);
  // The first is the commonest, and so gets a larger share.
  dtypes.insert(dtypes.begin(), dtypes.size() / 3, dtypes[0]);
  chosen_[attr] = draft_.PickDType(dtypes);
  return chosen_[attr];
}

DType KernelCase::NextDType(const std::vector<DType>& wanted) {
  const OpDef::Arg& arg = NextArg();
  return arg.type_attr < 0 ? arg.dtype : Choose(arg.type_attr, wanted);
}

DType KernelCase::DTypeOf(std::string_view attr, const std::vector<DType>& wanted) {
  const auto found = std::ranges::find(op_->attrs, attr, &OpDef::Attr::name);
  return Choose(static_cast<int>(found - op_->attrs.begin()), wanted);
}

DType KernelCase::DataType() {
  return DTypeOf(std::ranges::count(op_->attrs, "dtype", &OpDef::Attr::name) > 0 ? "dtype" : "T");
}

std::string KernelCase::Node(std::string_view op, const std::vector<std::string>& inputs,
                             const Members& attrs) {
  std::string node = Cat(prefix_, "n", nodes_);
  ++nodes_;
  draft_.AddNode({{"name", JsonOf(node)},
                  {"op", JsonOf(op)},
                  {"inputs", inputs.empty() ? "" : JsonOf(inputs)},
                  {"attrs", attrs.empty() ? "" : ObjectOf(attrs)}});
  return node;
}

void KernelCase::Input(std::string tensor) {
  inputs_.push_back(std::move(tensor));
  --repeats_;
  if (repeats_ > 0) return;
  repeats_ = 1;
  ++next_arg_;
}

void KernelCase::Source(DType dtype, const Shape& shape, std::string tensor) {
  if (draft_.Allows("Const") && !(draft_.Has("feeds") && draft_.Allows("Placeholder"))) {
    Input(Constant(std::move(tensor)));
    return;
  }
  Input(Node("Placeholder", {}, {{"dtype", JsonOf(NameOf(dtype))}, {"shape", JsonOf(shape)}}));
  feeds_.emplace_back(inputs_.back(), std::move(tensor));
}

void KernelCase::Data(Shape shape, Values values) {
  const DType dtype = NextDType();
  // Some of TensorFlow's kernels check nothing of an empty tensor, and its shape inference does.
  if (!shape.empty() && Product(shape) > 0 && draft_.MakesMistake(8)) ++shape.back();
  Source(dtype, shape, draft_.TensorOf(dtype, shape, values));
}

void KernelCase::Listed(const Shape& shape, const std::vector<double>& values) {
  const DType dtype = NextDType({DType::kF32, DType::kF64, DType::kF16, DType::kBf16});
  Source(dtype, shape, TensorJson(dtype, shape, values));
}

void KernelCase::Integers(const Shape& values, const Shape& shape) {
  const DType dtype = NextDType({DType::kS32, DType::kS64});
  std::vector<double> numbers;
  for (const int64_t value : values)
    numbers.push_back(static_cast<double>(NameOf(dtype)[0] == 'u' ? std::abs(value) % 256 : value));
  Source(dtype, shape, TensorJson(dtype, shape, numbers));
}

void KernelCase::Indices(const Shape& shape, int64_t bound) {
  const int key = draft_.Below(1 << 16);
  RandomStream random(key, "indices");
  Shape values(Product(shape));
  for (int64_t& value : values)
    value = key == 0 || bound == 0 ? 0 : static_cast<int64_t>(random.Below(bound));
  if (!values.empty() && draft_.MakesMistake(20)) values.back() = bound;
  Integers(values, shape);
}

void KernelCase::Variable(const Shape& shape, Values values) {
  VariableOf(shape, draft_.TensorOf(DataType(), shape, values));
}

void KernelCase::VariableOf(const Shape& shape, std::string first_value) {
  const bool is_ref = NextArg().is_ref;
  const Members::value_type typed = {"dtype", JsonOf(NameOf(DataType()))};
  const std::string variable =
      Node(is_ref ? "VariableV2" : "VarHandleOp", {}, {typed, {"shape", JsonOf(shape)}});
  const std::string constant = Constant(std::move(first_value));
  after_.push_back("^" + Node(is_ref ? "Assign" : "AssignVariableOp", {variable, constant}));
  const std::vector<std::string> later = {variable, Cat("^", name())};
  fetch_.push_back(is_ref ? Node("Identity", later) : Node("ReadVariableOp", later, {typed}));
  Input(variable);
}

bool KernelCase::Flag(std::string attr) {
  const bool is_set = draft_.Chance(50);
  Attr(std::move(attr), is_set);
  return is_set;
}

void KernelCase::Fetch(std::string tensor) {
  fetched_ = 0;
  fetch_.push_back(std::move(tensor));
}

// Each rounding on the way may lose a last place, which a later difference then magnifies.
std::string KernelCase::ToleranceOfStep() const {
  if (!rounds_often_) return "";
  const auto is_narrow = [](const auto& entry) {
    return HoldsFloats(entry.second) && SizeOf(entry.second) == 2;
  };
  const bool has_narrow = std::ranges::any_of(chosen_, is_narrow);
  return std::string(has_narrow ? kToleranceOfNarrowFloats : kToleranceOfWideFloats);
}

KernelRun KernelCase::Finish() {
  for (const auto& [attr, allowed] : allowed_) {
    const bool follows_from_input =
        std::ranges::count(op_->inputs, attr, &OpDef::Arg::type_attr) > 0;
    if (!follows_from_input) Attr(op_->attrs[attr].name, NameOf(Choose(attr, {})));
  }
  inputs_.insert(inputs_.end(), after_.begin(), after_.end());
  draft_.AddNode({{"name", JsonOf(name())},
                  {"op", JsonOf(op_->name)},
                  {"inputs", inputs_.empty() ? "" : JsonOf(inputs_)},
                  {"attrs", attrs_.empty() ? "" : ObjectOf(attrs_)}});
  const int count = fetched_ >= 0 ? fetched_ : static_cast<int>(op_->outputs.size());
  for (int output = 0; output < count; ++output) {
    const std::string tensor = Cat(name(), ":", output);
    fetch_.push_back(fetches_shapes_ ? Node("Shape", {tensor}) : tensor);
  }
  return {feeds_, fetch_, ToleranceOfStep()};
}

void DraftKernel(Draft& draft) {
  draft.Use(JsonOf("cpu-1"));
  AddKernelRun(draft, WriteKernelCase(draft, "").Finish());
}

// There are too many ops for single cases to try each one's attrs soon. A step has one tolerance,
// so the ops of a graph all need the same.
void DraftManyKernels(Draft& draft) {
  constexpr int kOps = 40;
  static const std::vector<std::string_view> kTolerances = {"", "", "", kToleranceOfWideFloats,
                                                            "", "", "", kToleranceOfNarrowFloats};
  draft.Use(JsonOf("cpu-1"));
  KernelRun all{.tolerance = std::string(draft.InTurn(kTolerances))};
  const auto suits = [&](Draft& trial) {
    KernelCase kernel = WriteKernelCase(trial, "");
    const KernelRun run = kernel.Finish();
    AddKernelRun(trial, run);
    return !kernel.is_kept_alone() && run.tolerance == all.tolerance;
  };
  for (Draft& part : draft.Parts(kOps, suits)) {
    const KernelRun run = WriteKernelCase(part, Cat("p", draft.node_count(), "/")).Finish();
    const int nodes = draft.node_count() + part.node_count();
    if (draft.MostNodes(nodes) < nodes) continue;
    draft.AddNodesOf(part);
    all.feeds.insert(all.feeds.end(), run.feeds.begin(), run.feeds.end());
    all.fetch.insert(all.fetch.end(), run.fetch.begin(), run.fetch.end());
  }
  if (all.fetch.empty()) return DraftKernel(draft);
  AddKernelRun(draft, all);
}

}  // namespace podsim
