// Writes a graph that runs one TensorFlow op. A *recipe* gives the op's inputs in order, and each
// takes its dtype from the op's signature, within what one of its CPU kernels allows.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/model/op_table.h"
#include "podsim/sim/scenario/fuzzing/draft.h"

namespace podsim {

// What the step that runs a case needs.
struct KernelRun {
  Members feeds;
  std::vector<std::string> fetch;
  // As JSON, or "" for the usual one.
  std::string tolerance;
};

class KernelCase {
 public:
  // The names of its nodes start with `prefix`.
  KernelCase(Draft& draft, std::string_view op, std::string prefix);

  Draft& draft() const { return draft_; }
  bool Is(std::string_view op) const { return op_->name == op; }
  bool Has(std::string_view part) const { return op_->name.find(part) != std::string::npos; }

  Shape Sizes(int rank) { return draft_.Sizes(rank); }
  Shape AnyShape(int least_rank = 0, int most_rank = 3) {
    return draft_.AnyShape(least_rank, most_rank);
  }
  // One that broadcasts with it.
  Shape Narrowed(Shape shape);
  // In TensorFlow's spelling, from either end.
  int64_t Written(int axis, size_t rank);

  // The next input, which is a list, has so many tensors.
  void Repeat(int count) { repeats_ = count; }
  // The dtype of the next input. If it is still open, it becomes one of `wanted` where that can be.
  DType NextDType(const std::vector<DType>& wanted = {});
  // That of a type attr.
  DType DTypeOf(std::string_view attr, const std::vector<DType>& wanted = {});

  // These add the next input.
  void Data(Shape shape, Values values = Values::kExact);
  void Listed(const Shape& shape, const std::vector<double>& values);
  void Scalar(double value) { Listed({}, {value}); }
  void Integers(const Shape& values, const Shape& shape);
  void Integers(const Shape& values) { Integers(values, {std::ssize(values)}); }
  void Integer(int64_t value) { Integers({value}, {}); }
  // Each is below `bound`, but for a rare mistake.
  void Indices(const Shape& shape, int64_t bound);
  // An assigned variable, whose value after the op is fetched.
  void Variable(const Shape& shape, Values values = Values::kExact);
  void VariableOf(const Shape& shape, std::string first_value);
  void Input(std::string tensor);

  template <typename T>
  void Attr(std::string name, const T& value) {
    attrs_.emplace_back(std::move(name), JsonOf(value));
  }
  const Members& attrs() const { return attrs_; }
  // Sets it or leaves it, by chance.
  bool Flag(std::string attr);

  // Adds a node beside the op, and returns its name.
  std::string Node(std::string_view op, const std::vector<std::string>& inputs,
                   const Members& attrs = {});
  std::string Constant(std::string tensor) {
    return Node("Const", {}, {{"value", std::move(tensor)}});
  }

  // The op's own name in the graph.
  std::string name() const { return prefix_ + "op"; }
  // Its first outputs are fetched. By default that is all of them.
  void FetchFirst(int count) { fetched_ = count; }
  // In place of those.
  void Fetch(std::string tensor);
  // For an op whose values podsim does not have.
  void FetchOnlyShapes() { fetches_shapes_ = true; }
  // For an op that rounds more than once in its dtype, or works in a narrower one.
  void AllowRounding() { rounds_often_ = true; }
  // For a case that may be refused, which would hide the other ops of a graph.
  void KeepAlone() { is_kept_alone_ = true; }
  bool is_kept_alone() const { return is_kept_alone_; }

  // Adds the op itself.
  KernelRun Finish();

 private:
  const OpDef::Arg& NextArg() const;
  DType Choose(int attr, const std::vector<DType>& wanted);
  DType DataType();
  void Source(DType dtype, const Shape& shape, std::string tensor);
  std::string ToleranceOfStep() const;

  Draft& draft_;
  std::shared_ptr<const OpDef> op_;
  std::string prefix_;
  // What each type attr may be, and what those that are settled are.
  std::map<int, DTypeSet> allowed_;
  std::map<int, DType> chosen_;
  size_t next_arg_ = 0;
  int repeats_ = 1;
  int nodes_ = 0;
  std::vector<std::string> inputs_;
  std::vector<std::string> after_;
  Members attrs_;
  Members feeds_;
  std::vector<std::string> fetch_;
  int fetched_ = -1;
  bool fetches_shapes_ = false;
  bool rounds_often_ = false;
  bool is_kept_alone_ = false;
};

struct KernelRecipe {
  // With spaces between them.
  std::string_view ops;
  void (*write)(KernelCase&);
};

absl::Span<const KernelRecipe> ArithmeticRecipes();
absl::Span<const KernelRecipe> ArrayRecipes();
absl::Span<const KernelRecipe> IndexingRecipes();
absl::Span<const KernelRecipe> ImageRecipes();
absl::Span<const KernelRecipe> StateRecipes();

}  // namespace podsim
