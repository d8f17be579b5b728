#include "podsim/sim/scenario/fuzzing/module_case.h"

#include <utility>

namespace podsim {

std::string InBraces(const Shape& numbers) { return Cat("{", Join(numbers, ","), "}"); }

std::string TupleTypeOf(const std::vector<ModuleArray>& arrays) {
  std::vector<std::string> types;
  for (const ModuleArray& array : arrays) types.push_back(array.type());
  return Cat("(", Join(types), ")");
}

void ModuleCase::Begin(Draft& draft, std::string_view opcode) {
  draft_ = &draft;
  opcode_ = opcode;
}

int ModuleCase::UseReplicas() {
  KeepAlone();
  draft_->Use(JsonOf(Cat("cpu-", draft_->Between(1, draft_->MostDevices(4)))));
  inputs_.resize(draft_->count());
  return draft_->count();
}

std::string ModuleCase::Instruction(std::string_view type, std::string_view opcode,
                                    const std::vector<ModuleArray>& operands,
                                    std::string_view attributes) {
  std::vector<std::string> names;
  for (const ModuleArray& operand : operands) names.push_back(operand.name);
  std::string name = Cat("x", entry_.size());
  entry_.push_back(Cat("  ", name, " = ", type, " ", opcode, "(", Join(names), ")",
                       attributes.empty() ? "" : ", ", attributes));
  return name;
}

ModuleArray ModuleCase::AddParameter(ModuleArray array,
                                     const std::vector<std::string>& by_replica) {
  array.name = Instruction(array.type(), "parameter", {{.name = Cat(inputs_[0].size())}});
  for (size_t replica = 0; replica < inputs_.size(); ++replica)
    inputs_[replica].push_back(by_replica[replica]);
  return array;
}

ModuleArray ModuleCase::Parameter(DType dtype, Shape shape, Values values) {
  std::vector<std::string> tensors(inputs_.size());
  for (std::string& tensor : tensors) tensor = draft_->TensorOf(dtype, shape, values);
  return AddParameter({dtype, std::move(shape)}, tensors);
}

ModuleArray ModuleCase::Integers(const Shape& values, Shape shape) {
  const std::string tensor = TensorJson(DType::kS32, shape, {values.begin(), values.end()});
  return AddParameter({DType::kS32, std::move(shape)}, std::vector(inputs_.size(), tensor));
}

ModuleArray ModuleCase::Constant(DType dtype, std::string_view literal, Shape shape) {
  ModuleArray array{dtype, std::move(shape)};
  array.name = Instruction(array.type(), "constant", {{.name = std::string(literal)}});
  return array;
}

void ModuleCase::Emit(DType dtype, Shape shape, const std::vector<ModuleArray>& operands,
                      std::string_view attributes) {
  ModuleArray& result = results_.emplace_back(ModuleArray{dtype, std::move(shape)});
  result.name = Instruction(result.type(), opcode_, operands, attributes);
}

void ModuleCase::EmitTuple(const std::vector<ModuleArray>& results,
                           const std::vector<ModuleArray>& operands, std::string_view attributes) {
  const ModuleArray tuple{.name = Instruction(TupleTypeOf(results), opcode_, operands, attributes)};
  for (size_t i = 0; i < results.size(); ++i) {
    results_.push_back(results[i]);
    results_.back().name =
        Instruction(results[i].type(), "get-tuple-element", {tuple}, Cat("index=", i));
  }
}

std::string ModuleCase::Computation(const std::vector<std::string>& lines) {
  std::string name = Cat("function", computations_.size());
  computations_.push_back(name + " {");
  for (const std::string& line : lines)
    computations_.push_back(Cat(&line == &lines.back() ? "  ROOT " : "  ", line));
  computations_.emplace_back("}");
  return name;
}

std::string ModuleCase::Reducer(DType dtype, std::string_view opcode) {
  const std::string scalar = Cat(NameOf(dtype), "[]");
  return Computation({Cat("a = ", scalar, " parameter(0)"), Cat("b = ", scalar, " parameter(1)"),
                      Cat("c = ", scalar, " ", opcode, "(a, b)")});
}

void ModuleCase::Finish(Draft& scenario) {
  scenario.Use(JsonOf("cpu-1"));
  Instruction(TupleTypeOf(results_), "tuple", results_);
  entry_.back().insert(2, "ROOT ");
  std::vector<std::string> lines = {Cat("HloModule generated, replica_count=", inputs_.size())};
  lines.insert(lines.end(), computations_.begin(), computations_.end());
  lines.emplace_back("ENTRY main {");
  lines.insert(lines.end(), entry_.begin(), entry_.end());
  lines.emplace_back("}");
  std::vector<std::string> inputs;
  for (const std::vector<std::string>& tensors : inputs_) inputs.push_back(Bracketed(tensors));
  scenario.AddStep("run", {{"hlo", JsonOf(lines)}, {"inputs", Bracketed(inputs)}});
}

}  // namespace podsim
