// Writes an HLO module whose ops each run on parameters of their own, with those parameters' values
// for each replica.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/scenario/fuzzing/draft.h"

namespace podsim {

struct ModuleArray {
  // Such as "f32[2,3]".
  std::string type() const { return Cat(NameOf(dtype), "[", Join(shape, ","), "]"); }
  int rank() const { return static_cast<int>(shape.size()); }

  DType dtype = DType::kF32;
  Shape shape;
  std::string name;
};

class ModuleCase {
 public:
  // Starts the next op, whose choices the draft makes.
  void Begin(Draft& draft, std::string_view opcode);

  Draft& draft() const { return *draft_; }
  std::string_view opcode() const { return opcode_; }
  // Before any parameter. Returns how many there are.
  int UseReplicas();
  // For an op that cannot share a module, or whose refusal would hide the others.
  void KeepAlone() { is_kept_alone_ = true; }
  bool is_kept_alone() const { return is_kept_alone_; }

  ModuleArray Parameter(DType dtype, Shape shape, Values values = Values::kExact);
  ModuleArray Integers(const Shape& values, Shape shape);
  ModuleArray Constant(DType dtype, std::string_view literal, Shape shape = {});
  // Returns its name.
  std::string Instruction(std::string_view type, std::string_view opcode,
                          const std::vector<ModuleArray>& operands,
                          std::string_view attributes = "");
  // Adds the case's own op, and makes it a result.
  void Emit(DType dtype, Shape shape, const std::vector<ModuleArray>& operands,
            std::string_view attributes = "");
  // The same for one that gives a tuple.
  void EmitTuple(const std::vector<ModuleArray>& results, const std::vector<ModuleArray>& operands,
                 std::string_view attributes);
  // Returns its name.
  std::string Computation(const std::vector<std::string>& lines);
  // A computation that combines two scalars by the opcode.
  std::string Reducer(DType dtype, std::string_view opcode);

  // Adds the step that runs the module.
  void Finish(Draft& scenario);

 private:
  ModuleArray AddParameter(ModuleArray array, const std::vector<std::string>& by_replica);

  Draft* draft_ = nullptr;
  std::string_view opcode_;
  bool is_kept_alone_ = false;
  // By replica, and then by parameter.
  std::vector<std::vector<std::string>> inputs_ = {{}};
  std::vector<std::string> computations_;
  std::vector<std::string> entry_;
  std::vector<ModuleArray> results_;
};

// "{1,2}"
std::string InBraces(const Shape& numbers);
// "(f32[2], s32[])"
std::string TupleTypeOf(const std::vector<ModuleArray>& arrays);

}  // namespace podsim
