#include "podsim/sim/runtime/collectives/uneven_all_to_all.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/kernels/primitives/movement.h"
#include "podsim/sim/runtime/collectives/link_loads.h"

namespace podsim {
namespace {

int64_t SumOfSizes(const std::vector<int64_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{0}, SaturatingAdd);
}

// Empty if the call's own sizes are in order.
std::string ProblemWithSizes(const CollectiveCall& call, size_t members) {
  const CollectiveSpec& spec = call.spec;
  if (spec.op != CollectiveOp::kAllToAll) return "only an all_to_all takes a size for each peer";
  const bool is_direct = spec.algorithm == Algorithm::kAuto || spec.algorithm == Algorithm::kDirect;
  if (!is_direct || spec.schedule != nullptr) return "its algorithm must be 'auto' or 'direct'";
  for (const std::vector<int64_t>* sizes : {&spec.send_sizes, &spec.recv_sizes}) {
    if (sizes->empty()) continue;
    if (sizes->size() != members)
      return Cat("it has ", sizes->size(), " sizes for ", members, " members");
    if (std::ranges::min(*sizes) < 0) return "a size is negative";
  }
  if (!call.input) return "";
  const Shape& shape = call.input->shape();
  const int split = spec.split_dimension;
  if (split != spec.concat_dimension) return "it must split and join along one dimension";
  if (split < 0 || split >= std::ssize(shape)) return Cat("its input has no dimension ", split);
  if (SumOfSizes(spec.send_sizes) == shape[split]) return "";
  return Cat("its sizes add up to ", SumOfSizes(spec.send_sizes), ", and dimension ", split,
             " has ", shape[split]);
}

// Of what the call's sizes count.
int64_t UnitBytes(const CollectiveCall& call) {
  if (!call.input) return 1;
  Shape slice = call.input->shape();
  slice[call.spec.split_dimension] = 1;
  return SaturatingMultiply(Product(slice), SizeOf(call.input->dtype()));
}

Tensors SplitBySizes(const Tensor& input, int dimension, const std::vector<int64_t>& sizes) {
  std::vector<SliceRange> ranges;
  for (const int64_t size : input.shape()) ranges.push_back({.limit = size});
  Tensors pieces;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    ranges[dimension] = {.start = start, .limit = start + size};
    pieces.push_back(Slice(input, ranges));
    start += size;
  }
  return pieces;
}

}  // namespace

absl::StatusOr<PeerBytes> AgreeOnPeerBytes(const Engine& engine,
                                           const std::vector<const Arrival*>& arrivals) {
  const auto describe = [&](const Arrival& arrival) {
    return Cat(engine.NameDevices({arrival.device}), " at ", arrival.waiter->Locate(arrival.tag));
  };
  if (SaturatingMultiply(std::ssize(arrivals), std::ssize(arrivals)) > limits::kTransfersAtOnce) {
    return Refuse(Reason::kLimitExceeded, "an uneven all_to_all of ", arrivals.size(),
                  " devices passes the limit of ", limits::kTransfersAtOnce, " transfers at once");
  }
  PeerBytes sizes;
  for (const Arrival* sender : arrivals) {
    const std::string problem = ProblemWithSizes(*sender->call, arrivals.size());
    if (!problem.empty())
      return Refuse(Reason::kInvalidCollective, "the ", sender->call->ToString(), " of ",
                    describe(*sender), ": ", problem);
    std::vector<int64_t>& row = sizes.emplace_back(sender->call->spec.send_sizes);
    const int64_t unit = UnitBytes(*sender->call);
    for (int64_t& size : row) size = SaturatingMultiply(size, unit);
  }
  for (size_t to = 0; to < arrivals.size(); ++to) {
    const CollectiveCall& call = *arrivals[to]->call;
    const int64_t unit = UnitBytes(call);
    for (size_t from = 0; from < call.spec.recv_sizes.size(); ++from) {
      const int64_t expected = SaturatingMultiply(call.spec.recv_sizes[from], unit);
      if (expected == sizes[from][to]) continue;
      return Refusal(Reason::kCollectiveMismatch,
                     Cat("the sizes of an all_to_all do not agree: ", describe(*arrivals[from]),
                         " sends ", Counted(sizes[from][to], "byte"), " to ",
                         describe(*arrivals[to]), ", which expects ", expected),
                     engine.IdsOf({arrivals[from]->device, arrivals[to]->device}));
    }
  }
  return sizes;
}

absl::StatusOr<Schedule> MakeUnevenSchedule(const PeerBytes& sizes, const std::vector<int>& members,
                                            Engine& engine) {
  Schedule schedule{.algorithm = "direct", .members = static_cast<int>(members.size())};
  TransferPattern pattern;
  for (int from = 0; from < schedule.members; ++from) {
    for (int to = 0; to < schedule.members; ++to) {
      if (from == to || sizes[from][to] == 0) continue;
      pattern.edges.push_back({.from = from, .to = to});
      schedule.edge_bytes.push_back(sizes[from][to]);
    }
  }
  if (schedule.members == 1) return schedule;
  // A call that moves nothing is launched all the same.
  if (pattern.edges.empty()) {
    pattern.edges.push_back({.from = 0, .to = 1});
    schedule.edge_bytes.push_back(0);
  }
  schedule.Add(std::ssize(pattern.edges), 1, [pattern] { return Stage{pattern}; });
  if (!engine.topology().spec().collectives) return schedule;

  // Under a library it is timed as an even one is.
  LinkLoads loads(engine);
  std::vector<std::pair<int, int>> pairs;
  for (const Edge& edge : pattern.edges) {
    pairs.emplace_back(members[edge.from], members[edge.to]);
    loads.AddSplitTransfer(members[edge.from], members[edge.to],
                           static_cast<double>(sizes[edge.from][edge.to]));
  }
  ExchangeSize size{.peers = schedule.members - 1};
  for (int member = 0; member < schedule.members; ++member) {
    size.bytes = std::max(size.bytes, SumOfSizes(sizes[member]));
    size.kept_bytes = std::max(size.kept_bytes, sizes[member][member]);
  }
  Pipeline pipeline = loads.ToPipeline(size);
  pipeline.bulk->pairs = std::move(pairs);
  schedule.TimeBy(std::move(pipeline));
  return schedule;
}

absl::StatusOr<std::vector<Tensor>> MoveUnevenValues(
    const std::vector<const CollectiveCall*>& calls, const Schedule& schedule, const Flips& flips) {
  const int dimension = calls[0]->spec.split_dimension;
  return CallKernel([&] {
    // As [from][to].
    std::vector<Tensors> pieces;
    for (const CollectiveCall* call : calls)
      pieces.push_back(SplitBySizes(*call->input, dimension, call->spec.send_sizes));
    for (const auto& [transfer, bit] : flips) {
      const Edge edge = schedule.stages[0]()[0].edges[transfer.edge];
      Tensor& piece = pieces[edge.from][edge.to];
      if (!piece.has_values()) continue;
      Bytes bytes(piece.bytes().begin(), piece.bytes().end());
      FlipBit(absl::MakeSpan(bytes), bit);
      piece = WithBytes(piece, std::move(bytes));
    }
    Tensors outputs;
    for (size_t to = 0; to < calls.size(); ++to) {
      Tensors received;
      for (const Tensors& sent : pieces) received.push_back(sent[to]);
      outputs.push_back(Concatenate(received, dimension));
    }
    return outputs;
  });
}

}  // namespace podsim
