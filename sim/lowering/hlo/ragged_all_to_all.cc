// The sizes of a ragged all-to-all are data, and the runtime moves blocks of one size. So each
// member sends each peer a parcel with its whole input and that peer's part of the three tables.
// The peer then copies the rows that are meant for it into its output buffer.
#include "podsim/sim/lowering/hlo/ragged_all_to_all.h"

#include <algorithm>
#include <array>
#include <utility>

#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/lowering/hlo/primitives.h"

namespace podsim {
namespace {

enum RaggedOperand : uint8_t {
  kRaggedInput,
  kRaggedBuffer,
  kInputOffsets,
  kSendSizes,
  kOutputOffsets,
  kRecvSizes,
  kRaggedOperands
};
constexpr std::array kSentTables = {kInputOffsets, kSendSizes, kOutputOffsets};

Tensor AsFlatBytes(const Tensor& tensor) {
  return Reinterpret(tensor, DType::kU8, {tensor.byte_size()});
}

Tensor PackParcels(const Tensors& operands, int64_t members) {
  std::vector<Tensors> tables;
  for (const RaggedOperand table : kSentTables)
    tables.push_back(SplitEvenly(operands[table], 0, members));
  Tensors parcels;
  for (int64_t peer = 0; peer < members; ++peer) {
    parcels.push_back(AsFlatBytes(operands[kRaggedInput]));
    for (const Tensors& table : tables) parcels.push_back(AsFlatBytes(table[peer]));
  }
  return Concatenate(parcels, 0);
}

Tensor UnpackParcels(const Tensor& parcels, const Tensors& operands, int64_t members) {
  const Tensor& buffer = operands[kRaggedBuffer];
  const int64_t input_rows = operands[kRaggedInput].shape()[0];
  const int64_t output_rows = buffer.shape()[0];
  const int64_t row_bytes = buffer.byte_size() / std::max<int64_t>(1, output_rows);
  const int64_t updates = operands[kSendSizes].shape()[0] / members;
  const std::vector<int64_t> expected_sizes = PositionsOf(operands[kRecvSizes]);
  Bytes output(buffer.bytes().begin(), buffer.bytes().end());

  int64_t start = 0;
  const auto take_table = [&](RaggedOperand table) {
    const DType dtype = operands[table].dtype();
    const int64_t first = start;
    start += updates * SizeOf(dtype);
    return PositionsOf(Reinterpret(Slice(parcels, {{first, start}}), dtype, {updates}));
  };
  for (int64_t sender = 0; sender < members; ++sender) {
    const std::byte* input = parcels.bytes().data() + start;
    start += operands[kRaggedInput].byte_size();
    const std::vector<int64_t> from = take_table(kInputOffsets);
    const std::vector<int64_t> sizes = take_table(kSendSizes);
    const std::vector<int64_t> to = take_table(kOutputOffsets);
    for (int64_t i = 0; i < updates; ++i) {
      const int64_t expected = expected_sizes[(sender * updates) + i];
      Need(sizes[i] == expected, "member ", sender, " sends ", sizes[i],
           " rows, and recv_sizes has ", expected);
      if (sizes[i] == 0) continue;
      const bool is_inside = sizes[i] > 0 && from[i] >= 0 && to[i] >= 0 &&
                             sizes[i] <= input_rows - from[i] && sizes[i] <= output_rows - to[i];
      Need(is_inside, "the ", sizes[i], " rows from member ", sender,
           " lie outside the input or the output");
      std::copy_n(input + (from[i] * row_bytes), sizes[i] * row_bytes,
                  output.begin() + (to[i] * row_bytes));
    }
  }
  return WithBytes(buffer, std::move(output));
}

}  // namespace

void BindRaggedAllToAll(const NodeReader& op, Exchange& exchange) {
  const Tensors operands = op.Call([&] { return BlanksOf(op.flow, op.node.inputs); });
  op.Expect(operands.size() == kRaggedOperands, "it needs six operands");
  const Tensor& input = operands[kRaggedInput];
  const Tensor& buffer = operands[kRaggedBuffer];
  const bool has_one_rank = !input.shape().empty() && input.shape().size() == buffer.shape().size();
  const bool has_equal_rows =
      has_one_rank &&
      std::equal(input.shape().begin() + 1, input.shape().end(), buffer.shape().begin() + 1);
  op.Expect(has_equal_rows && input.dtype() == buffer.dtype(),
            "the rows of its input and of its output differ in type");
  const int64_t members = std::ssize(exchange.groups[0]);
  for (const RaggedOperand table : {kInputOffsets, kSendSizes, kOutputOffsets, kRecvSizes}) {
    const Shape& shape = operands[table].shape();
    const bool has_length =
        shape.size() == 1 && shape == operands[kSendSizes].shape() && shape[0] % members == 0;
    op.Expect(has_length && !IsFloat(operands[table].dtype()),
              "its offsets and sizes must be lists of integers of one length, which divides among ",
              members, " members");
  }
  exchange.pack = [members](const Tensors& in) { return Tensors{PackParcels(in, members)}; };
  exchange.unpack = [members](const Tensors& in) {
    return Tensors{UnpackParcels(in[0], {in.begin() + 1, in.end()}, members)};
  };
  exchange.unpack_takes_operands = true;
}

}  // namespace podsim
