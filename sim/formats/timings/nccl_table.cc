#include "podsim/sim/formats/timings/nccl_table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "absl/strings/str_replace.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

// A name comes before any that it contains.
constexpr auto kPrograms = std::to_array<NcclProgram>({
    {"allreduce", CollectiveOp::kAllReduce},
    {"allgather", CollectiveOp::kAllGather},
    {"reducescatter", CollectiveOp::kReduceScatter},
    {"alltoallv", std::nullopt, "does not print the size for each peer"},
    {"alltoall", CollectiveOp::kAllToAll},
    {"broadcast", CollectiveOp::kBroadcast},
    {"sendrecv", std::nullopt, "does not print who sends to whom"},
    {"hypercube", std::nullopt, "does not print who sends to whom"},
    {"reduce", CollectiveOp::kReduce},
    {"scatter", CollectiveOp::kScatter},
    {"gather", CollectiveOp::kGather},
});

// In GB/s. Below this, two decimals say too little of the ratio of busbw to algbw.
constexpr double kLeastTellingBandwidth = 1;

using HostDevices = std::vector<std::vector<int>>;

// Its bandwidths lose the least to rounding.
const NcclRun::Row& FastestRow(const NcclRun& run) {
  return *std::ranges::max_element(run.rows, {}, &NcclRun::Row::algorithm_bandwidth);
}

int64_t RankCount(const NcclRun& run) {
  return run.ranks.empty() ? 0 : run.ranks.rbegin()->first + 1;
}

bool ListsEveryRank(const NcclRun& run) { return RankCount(run) == std::ssize(run.ranks); }

// The ratio of busbw to algbw among n ranks is 2 (n - 1) / n for an all-reduce, and (n - 1) / n for
// the other collectives without a root. The redop and the in-place columns tell those apart.
std::optional<CollectiveOp> GuessOp(const NcclRun& run) {
  constexpr double kRatioTolerance = 0.02;
  constexpr double kClearlyBelowOne = 0.995;
  constexpr double kClearlyAboveOne = 1.1;
  const NcclRun::Row& row = FastestRow(run);
  const bool has_root = row.root >= 0;
  if (has_root || row.algorithm_bandwidth < kLeastTellingBandwidth || row.bus_bandwidth <= 0)
    return std::nullopt;
  const double ratio = row.bus_bandwidth / row.algorithm_bandwidth;
  const auto ranks = static_cast<double>(RankCount(run));
  const bool is_one_pass =
      ranks > 1 && ratio <= ((ranks - 1) / ranks) + kRatioTolerance && ratio < kClearlyBelowOne;
  const bool is_two_passes = ratio > kClearlyAboveOne || (ranks == 2 && !is_one_pass);
  if (run.reduces && is_two_passes) return CollectiveOp::kAllReduce;
  if (!is_one_pass) return std::nullopt;
  if (run.reduces) return CollectiveOp::kReduceScatter;
  if (!run.is_all_to_all.has_value()) return std::nullopt;
  return *run.is_all_to_all ? CollectiveOp::kAllToAll : CollectiveOp::kAllGather;
}

// By the program's name, or else the columns, or else the file's name. Empty for a test whose
// timings cannot be used.
std::optional<CollectiveOp> ChooseOp(const NcclRun& run, std::vector<std::string>& notes) {
  const FilePosition& place = run.rows[0].place;
  const auto note_guess = [&](CollectiveOp op, std::string_view source) {
    notes.push_back(Cat(place.ToString(), ": taken to be ", NameOf(op), ", from ", source,
                        "; --op changes that"));
  };
  const NcclProgram* program = run.program;
  if (program == nullptr) {
    if (const std::optional<CollectiveOp> guess = GuessOp(run)) {
      note_guess(*guess, "its columns");
      return guess;
    }
    program = NcclProgramIn(place.file);
    if (program == nullptr) {
      throw BadInput(place,
                     "the log does not say which collective this table is of. Give it with --op.");
    }
    if (program->op) note_guess(*program->op, "the file's name");
  }
  if (!program->op) {
    notes.push_back(Cat(place.ToString(), ": passed over, since ", program->name, "_perf ",
                        program->why_unused));
  }
  return program->op;
}

// nccl-tests gives a bus bandwidth of (n - 1) / n times the algorithm's for n ranks, and twice that
// for an all-reduce. That of a broadcast or a reduce does not depend on n.
void BoundRanks(const NcclRun& run, NcclTable& table) {
  const NcclRun::Row& row = FastestRow(run);
  const bool depends_on_ranks =
      table.op != CollectiveOp::kBroadcast && table.op != CollectiveOp::kReduce;
  if (!depends_on_ranks || row.algorithm_bandwidth < kLeastTellingBandwidth) return;
  // A table prints two decimals of a rate, and fewer from 1000 GB/s.
  const double rounding = std::max(row.bus_bandwidth, row.algorithm_bandwidth) < 1000 ? 0.02 : 0.2;
  const double passes = table.op == CollectiveOp::kAllReduce ? 2 : 1;
  const auto ranks_at = [&](double bus_bandwidth) {
    const double own_share = 1 - (bus_bandwidth / row.algorithm_bandwidth / passes);
    return 1 / std::max(own_share, 1.0 / limits::kDevices);
  };
  const int64_t least = SaturatingRound(std::ceil(ranks_at(row.bus_bandwidth - rounding)));
  const int64_t most = SaturatingRound(std::floor(ranks_at(row.bus_bandwidth + rounding)));
  if (least > most) return;
  table.least_ranks = least;
  table.most_ranks = most;
}

// Whether hosts of `size` consecutive ranks each would have the listed ranks where they are.
bool FitsHostsOf(const NcclRun& run, int64_t size) {
  std::map<std::string_view, int64_t> numbers;
  std::set<int64_t> taken;
  for (const auto& [number, rank] : run.ranks) {
    const auto [host, is_new] = numbers.try_emplace(rank.host, number / size);
    if (host->second != number / size) return false;
    if (!is_new) continue;
    const bool is_free = taken.insert(host->second).second;
    if (!is_free) return false;
  }
  return true;
}

// A list such as 0, 1, ..., 6, 7 stands for all the ranks up to its last. The listed ones must
// leave only one way to deal them to equal hosts.
HostDevices HostsOfShortenedList(const NcclRun& run) {
  const int64_t count = RankCount(run);
  std::vector<int64_t> sizes;
  for (int64_t size = 1; size <= count; ++size) {
    if (count % size == 0 && FitsHostsOf(run, size)) sizes.push_back(size);
  }
  const auto misnumbers_a_device = [&](int64_t size) {
    return std::ranges::any_of(
        run.ranks, [&](const auto& rank) { return rank.second.device != rank.first % size; });
  };
  if (sizes.size() > 1) std::erase_if(sizes, misnumbers_a_device);
  if (sizes.size() != 1) {
    throw BadInput(run.rows[0].place,
                   Cat("the log lists ", run.ranks.size(), " of ", count,
                       " ranks, which does not show which hosts the others are on. Give the "
                       "whole list."));
  }
  std::vector<int> devices(sizes[0]);
  std::iota(devices.begin(), devices.end(), 0);
  return HostDevices(count / sizes[0], devices);
}

HostDevices HostsOfWholeList(const NcclRun& run) {
  HostDevices hosts;
  std::map<std::string_view, size_t> numbers;
  for (const auto& [number, rank] : run.ranks) {
    const size_t host = numbers.try_emplace(rank.host, numbers.size()).first->second;
    hosts.resize(numbers.size());
    hosts[host].push_back(rank.device);
  }
  // Where a launcher shows each rank only its own GPU, all are device 0.
  for (std::vector<int>& devices : hosts) {
    if (std::set(devices.begin(), devices.end()).size() < devices.size())
      std::iota(devices.begin(), devices.end(), 0);
  }
  return hosts;
}

// Where the row's root stands once the ranks are grouped by host. A launcher may have dealt them
// to the hosts in turn.
int64_t PositionOfRoot(const NcclRun& run, const NcclRun::Row& row) {
  if (row.root <= 0) return 0;
  if (!run.ranks.empty() && row.root >= RankCount(run)) {
    throw BadInput(row.place, Cat("the root is rank ", row.root, ", but the log lists ",
                                  Counted(RankCount(run), "rank")));
  }
  if (run.ranks.empty() || !ListsEveryRank(run)) return row.root;
  std::map<std::string_view, int64_t> first_rank_of_host;
  for (const auto& [number, rank] : run.ranks) first_rank_of_host.try_emplace(rank.host, number);
  const auto order_of = [&](int64_t number) {
    return std::pair(first_rank_of_host.at(run.ranks.at(number).host), number);
  };
  const std::pair root_order = order_of(row.root);
  return std::ranges::count_if(run.ranks,
                               [&](const auto& rank) { return order_of(rank.first) < root_order; });
}

// The size is the whole buffer's, as podsim counts it too: a gather's output, a scatter's input.
TimingSeries::Row TimingOf(const NcclRun::Row& row) {
  // In GB/s, for the printed decimals, and as a share.
  constexpr double kAbsoluteTolerance = 0.02;
  constexpr double kRelativeTolerance = 0.05;
  const double gigabytes_a_second = static_cast<double>(row.bytes) / row.microseconds / 1e3;
  const double allowed = kAbsoluteTolerance + (kRelativeTolerance * row.algorithm_bandwidth);
  if (!(std::abs(gigabytes_a_second - row.algorithm_bandwidth) <= allowed)) {
    throw BadInput(row.place,
                   "the size, time and algbw of this row disagree; podsim reads bytes, "
                   "microseconds on the GPU and GB/s");
  }
  return {row.bytes, Duration(SaturatingRound(row.microseconds * 1e6))};
}

}  // namespace

const NcclProgram* NcclProgramIn(std::string_view path) {
  const std::string letters =
      absl::StrReplaceAll(Lower(path.substr(path.rfind('/') + 1)), {{"_", ""}, {"-", ""}});
  const auto* found = std::ranges::find_if(kPrograms, [&](const NcclProgram& program) {
    return letters.find(program.name) != std::string::npos;
  });
  return found == kPrograms.end() ? nullptr : found;
}

void RequireOneGroup(int64_t group, const FilePosition& place) {
  if (group == 0) return;
  throw BadInput(place,
                 "this run was split into groups (NCCL_TESTS_SPLIT), and podsim calibrates on "
                 "runs of one group");
}

std::optional<NcclTable> TableOfRun(const NcclRun& run, std::optional<CollectiveOp> op,
                                    std::vector<std::string>& notes) {
  if (run.rows.empty()) return std::nullopt;
  NcclTable table{.place = run.rows[0].place, .gpu = run.gpu};

  if (!op) op = ChooseOp(run, notes);
  if (!op) return std::nullopt;
  table.op = *op;
  const bool has_root = CollectiveSpec{.op = *op}.has_root();
  for (const NcclRun::Row& row : run.rows) {
    const int64_t root = has_root ? PositionOfRoot(run, row) : 0;
    table.rows_by_root[root].push_back(TimingOf(row));
  }
  BoundRanks(run, table);
  if (ListsEveryRank(run)) {
    table.hosts = HostsOfWholeList(run);
    return table;
  }
  table.hosts = HostsOfShortenedList(run);
  notes.push_back(Cat(table.place.ToString(), ": taken to be of ", RankCount(run), " ranks on ",
                      Counted(std::ssize(table.hosts), "host"), ", of which the log lists ",
                      run.ranks.size()));
  return table;
}

}  // namespace podsim
