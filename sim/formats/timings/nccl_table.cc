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
constexpr std::array<NcclProgram, 11> kPrograms = {{{"allreduce", CollectiveOp::kAllReduce},
                                                    {"allgather", CollectiveOp::kAllGather},
                                                    {"reducescatter", CollectiveOp::kReduceScatter},
                                                    {"alltoallv", std::nullopt},
                                                    {"alltoall", CollectiveOp::kAllToAll},
                                                    {"broadcast", CollectiveOp::kBroadcast},
                                                    {"sendrecv", std::nullopt},
                                                    {"hypercube", std::nullopt},
                                                    {"reduce", std::nullopt},
                                                    {"scatter", std::nullopt},
                                                    {"gather", std::nullopt}}};

using HostDevices = std::vector<std::vector<int>>;

// Its bandwidths lose the least to rounding.
const NcclRun::Row& FastestRow(const NcclRun& run) {
  return *std::ranges::max_element(run.rows, {}, &NcclRun::Row::algorithm_bandwidth);
}

int64_t RankCount(const NcclRun& run) {
  return run.ranks.empty() ? 0 : run.ranks.rbegin()->first + 1;
}

std::optional<CollectiveOp> GuessOp(const NcclRun& run) {
  const NcclRun::Row& row = FastestRow(run);
  if (row.algorithm_bandwidth < 1 || row.bus_bandwidth <= 0 || run.has_root) return std::nullopt;
  const double ratio = row.bus_bandwidth / row.algorithm_bandwidth;
  const auto ranks = static_cast<double>(RankCount(run));
  const bool is_halved = ranks > 1 && ratio <= ((ranks - 1) / ranks) + 0.02 && ratio < 0.995;
  if (run.reduces && (ratio > 1.1 || (ranks == 2 && !is_halved))) return CollectiveOp::kAllReduce;
  if (!is_halved || (!run.reduces && !run.is_all_to_all)) return std::nullopt;
  if (run.reduces) return CollectiveOp::kReduceScatter;
  return *run.is_all_to_all ? CollectiveOp::kAllToAll : CollectiveOp::kAllGather;
}

// Empty for a test that podsim has no collective for.
std::optional<CollectiveOp> ChooseOp(const NcclRun& run, std::vector<std::string>& notes) {
  const FilePosition& place = run.rows[0].place;
  const NcclProgram* program = run.program;
  if (const std::optional<CollectiveOp> guess = GuessOp(run); program == nullptr && guess) {
    notes.push_back(Cat(place.ToString(), ": taken to be ", NameOf(*guess),
                        ", from its columns; --op changes that"));
    return guess;
  }
  if (program == nullptr) program = NcclProgramIn(place.file);
  if (program == nullptr)
    throw BadInput(place,
                   "the log does not say which collective this table is of. Give it with --op.");
  if (!program->op) {
    notes.push_back(Cat(place.ToString(), ": passed over, since podsim has no collective ",
                        Quoted(program->name)));
  }
  return program->op;
}

// nccl-tests gives a bus bandwidth of (n - 1) / n times the algorithm's for n ranks, and twice that
// for an all-reduce. A broadcast's does not depend on n.
void BoundRanks(const NcclRun& run, NcclTable& table) {
  const NcclRun::Row& row = FastestRow(run);
  if (table.op == CollectiveOp::kBroadcast || row.algorithm_bandwidth < 1) return;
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
    if (host->second != number / size || (is_new && !taken.insert(host->second).second))
      return false;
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

TimingSeries::Row TimingOf(const NcclRun::Row& row) {
  const double gigabytes_a_second = static_cast<double>(row.bytes) / row.microseconds / 1e3;
  const double allowed = 0.02 + (0.05 * row.algorithm_bandwidth);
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
  for (const NcclRun::Row& row : run.rows) table.rows.push_back(TimingOf(row));
  if (!op) op = ChooseOp(run, notes);
  if (!op) return std::nullopt;
  table.op = *op;
  BoundRanks(run, table);
  if (RankCount(run) == std::ssize(run.ranks)) {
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
