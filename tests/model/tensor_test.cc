#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/tensor_literal.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

std::string Echo(const std::string& tensor) {
  return AnswerOf(
      Cat(R"({"steps": [{"do": "shard", "sharding": "{replicated}", "tensor": )", tensor, "}]}"));
}

TEST(Tensor, KeepsSixtyFourBitIntegers) {
  EXPECT_THAT(Echo(R"({"dtype": "uint64", "shape": [1], "values": [18446744073709551615]})"),
              HasSubstr("[18446744073709551615]"));
}

TEST(Tensor, RoundsNarrowFloatsOnceAndPrintsThemExactly) {
  EXPECT_THAT(Echo(R"({"dtype": "bf16", "shape": [3], "values": [0.1, 1.00390625001, "-inf"]})"),
              HasSubstr(R"([0.10009765625,1.0078125,"-inf"])"));
}

TEST(Tensor, ALiteralRepeatsOnlyWholeElements) {
  const TensorLiteral literal{DType::kF32, {4}, TensorLiteral::Repeating{Bytes(1)}};
  EXPECT_THAT(Outcome(literal.Materialize()), HasSubstr("invalid_tensor"));
}

TEST(Tensor, RefusesValuesThatDoNotFit) {
  EXPECT_THAT(Echo(R"({"dtype": "u8", "shape": [1], "values": [256]})"),
              HasSubstr("does not fit in u8"));
  EXPECT_THAT(Echo(R"({"dtype": "f32", "shape": [2], "values": [1]})"),
              HasSubstr("invalid_tensor"));
  EXPECT_THAT(Echo(R"({"dtype": "f32", "shape": [1000000, 1000000], "fill": "iota"})"),
              HasSubstr("limit_exceeded"));
}

}  // namespace
}  // namespace podsim
