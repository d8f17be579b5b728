// The search is branch and bound. It lists the layouts, and drops those that do not fit. Each of
// the rest gets a bound that its time cannot beat: the busiest stage's compute, the collectives
// that nothing hides at the full rate of a device's links, and the filling of the pipeline. Layouts
// are then simulated in order of their bounds, until the next bound is above the last time to be
// shown.
#include "podsim/sim/training/layout_search.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "podsim/sim/base/support/check.h"
#include "podsim/sim/training/planning/block_times.h"
#include "podsim/sim/training/planning/layout.h"
#include "podsim/sim/training/planning/memory.h"

namespace podsim {
namespace {

constexpr int kMostTensorRanks = 16;
constexpr int kMostInterleave = 8;
// Below this, a rank's share of a sequence is too short to hide the exchange of keys and values.
constexpr int kLeastContextTokens = 4096;

std::vector<int> DivisorsUpTo(int number, int most) {
  std::vector<int> divisors;
  for (int divisor = 1; divisor <= std::min(number, most); ++divisor) {
    if (number % divisor == 0) divisors.push_back(divisor);
  }
  return divisors;
}

// Gives each job that leaves the choice open one copy for each of its values.
template <typename Choice, typename ValuesOf>
void Branch(std::vector<TrainingJob>& jobs, std::optional<Choice> TrainingJob::* choice,
            const ValuesOf& values_of) {
  std::vector<TrainingJob> branched;
  for (const TrainingJob& job : jobs) {
    const std::vector<Choice> values =
        job.*choice ? std::vector<Choice>{*(job.*choice)} : values_of(job);
    for (const Choice value : values) branched.emplace_back(job).*choice = value;
  }
  jobs = std::move(branched);
}

std::vector<TrainingJob> ListJobs(const TrainingJob& given, int devices) {
  const Transformer& model = given.model;
  const auto dp_of = [&](const TrainingJob& job) {
    return job.dp.value_or(std::max(1, devices / *job.tp / *job.pp / *job.cp));
  };
  std::vector<TrainingJob> jobs = {given};
  Branch(jobs, &TrainingJob::tp,
         [&](const TrainingJob&) { return DivisorsUpTo(devices, kMostTensorRanks); });
  Branch(jobs, &TrainingJob::pp, [&](const TrainingJob& job) {
    return DivisorsUpTo(std::max(1, devices / *job.tp), model.layers);
  });
  Branch(jobs, &TrainingJob::cp, [&](const TrainingJob& job) {
    return DivisorsUpTo(std::max(1, devices / *job.tp / *job.pp),
                        std::max(1, given.seq / kLeastContextTokens));
  });
  Branch(jobs, &TrainingJob::ep, [&](const TrainingJob& job) {
    return DivisorsUpTo(dp_of(job), std::max(1, model.experts));
  });
  Branch(jobs, &TrainingJob::micro_batch, [&](const TrainingJob& job) {
    const int whole = std::max(1, given.global_batch / dp_of(job));
    return DivisorsUpTo(whole, whole);
  });
  Branch(jobs, &TrainingJob::interleave, [&](const TrainingJob& job) {
    std::vector<int> chunks(*job.pp == 1 ? 1
                                         : std::clamp(model.layers / *job.pp, 1, kMostInterleave));
    std::iota(chunks.begin(), chunks.end(), 1);
    return chunks;
  });
  // A pipeline's stages keep their gathered weights, so there the two differ little.
  Branch(jobs, &TrainingJob::sharding, [&](const TrainingJob& job) {
    if (*job.pp > 1) return std::vector{RulesOf(job.stack).sharding};
    return std::vector{StateSharding::kOptimizer, StateSharding::kFull};
  });
  return jobs;
}

struct Candidate {
  TrainingJob job;
  double least_seconds = 0;
};

class Searcher {
 public:
  Searcher(const Topology& topology, const DeviceFactory& devices, const SearchOptions& options)
      : topology_(topology), devices_(devices), options_(options), idle_(topology, devices) {
    std::vector<double> link_rates(topology.node_count());
    for (const Link& link : topology.links()) {
      link_rates[link.from] += link.bandwidth;
      link_rates[link.to] += link.bandwidth;
    }
    const DeviceSpec& first = topology.device(topology.numbered()[0]);
    for (const int index : topology.numbered()) {
      const DeviceSpec& device = topology.device(index);
      most_link_rate_ = std::max(most_link_rate_, link_rates[index]);
      are_alike_ &= device.kind == first.kind && device.figures == first.figures;
      const std::optional<int64_t> capacity = CapacityOf(device);
      if (capacity && (!least_capacity_ || capacity < least_capacity_)) least_capacity_ = capacity;
    }
  }

  absl::StatusOr<LayoutSearch> Run(const TrainingJob& given) && {
    for (const TrainingJob& job : ListJobs(given, static_cast<int>(topology_.numbered().size())))
      Consider(job);
    if (search_.possible == 0)
      return WithContext("no layout divides the job evenly; of the simplest", first_refusal_);
    if (search_.fitting > 0) search_.least_memory.reset();
    std::ranges::stable_sort(candidates_, {}, &Candidate::least_seconds);
    search_.is_complete = true;
    for (const Candidate& candidate : candidates_) {
      if (!CouldBeShown(candidate)) continue;
      search_.is_complete = search_.runs < options_.most_runs;
      if (!search_.is_complete) break;
      PODSIM_RETURN_IF_ERROR(Simulate(candidate.job));
    }
    return std::move(search_);
  }

 private:
  // Recomputing more only costs time, so it takes the least that fits.
  void Consider(TrainingJob job) {
    const bool is_open = !job.recompute && job.saved.empty() && job.offloaded.empty();
    std::vector<std::optional<Recompute>> choices = {job.recompute};
    if (is_open) choices = {Recompute::kNone, Recompute::kSelective, Recompute::kFull};
    for (const std::optional<Recompute> recompute : choices) {
      job.recompute = recompute;
      const absl::StatusOr<TrainingPlan> plan = TrainingPlan::Of(job, topology_);
      first_refusal_.Update(plan.status());
      if (!plan.ok()) return;
      if (recompute == choices[0]) ++search_.possible;
      if (!Fits(*plan)) continue;
      ++search_.fitting;
      candidates_.push_back({job, LeastSeconds(*plan)});
      return;
    }
  }

  bool Fits(const TrainingPlan& plan) {
    TrainingMemory most;
    for (int stage = 0; stage < plan.layout.pp; ++stage) {
      const TrainingMemory memory = MemoryOfStage(plan, stage);
      if (memory.peak() > most.peak()) most = memory;
    }
    most.capacity = least_capacity_;
    if (!search_.least_memory || most.peak() < search_.least_memory->peak())
      search_.least_memory = most;
    return most.fits();
  }

  double LeastSecondsOf(const BlockPass& pass, const TrainingPlan& plan,
                        const BlockTimes& times) const {
    double seconds = std::chrono::duration<double>(times.TimesOf(pass).total()).count();
    for (const auto& op : pass.ops) {
      const auto* collective = std::get_if<BlockCollective>(&op);
      if (collective == nullptr || most_link_rate_ == 0) continue;
      const double members = GroupSizeOf(collective->axis, plan.layout);
      const double sending =
          static_cast<double>(collective->bytes) * (members - 1) / members / most_link_rate_;
      const double hidden =
          collective->beside
              ? std::chrono::duration<double>(times.TimeOf(*collective->beside)).count()
              : 0;
      seconds += std::max(0.0, sending - hidden);
    }
    return seconds;
  }

  // A stage cannot start before a micro-batch has come through the earlier ones, and its last
  // gradients must go back through them.
  double LeastSeconds(const TrainingPlan& plan) {
    if (!are_alike_) return 0;
    const BlockTimes times(plan, idle_.cost_model(), idle_.device(topology_.numbered()[0]).spec());
    std::map<const ModelBlock*, double> both_ways;
    for (const ModelBlock* block :
         {&plan.blocks.embedding, &plan.blocks.layer, &plan.blocks.output})
      both_ways[block] = LeastSecondsOf(block->forward, plan, times) +
                         LeastSecondsOf(block->backward, plan, times);
    const auto seconds_of = [&](const std::vector<TrainingPlan::Run>& runs) {
      double seconds = 0;
      for (const auto& [block, count] : runs) seconds += count * both_ways[block];
      return seconds;
    };
    double filling = 0;
    double most = 0;
    for (int stage = 0; stage < plan.layout.pp; ++stage) {
      most = std::max(most,
                      filling + (plan.layout.micro_batches * seconds_of(plan.RunsOfStage(stage))));
      filling += seconds_of(plan.RunsOfChunk(stage));
    }
    return most + std::chrono::duration<double>(times.step_overhead()).count();
  }

  // The end, if no layout with these degrees is shown yet.
  std::vector<TrainingResult>::iterator RivalOf(const TrainingJob& job) {
    return std::ranges::find_if(search_.fastest, [&](const TrainingResult& shown) {
      const TrainingLayout& other = shown.layout;
      return std::tuple(other.tp, other.pp, other.cp, other.ep) ==
             std::tuple(*job.tp, *job.pp, *job.cp, *job.ep);
    });
  }

  bool CouldBeShown(const Candidate& candidate) {
    const auto beats = [&](const TrainingResult& shown) {
      return candidate.least_seconds < std::chrono::duration<double>(shown.run.time).count();
    };
    if (const auto rival = RivalOf(candidate.job); rival != search_.fastest.end())
      return beats(*rival);
    return std::ssize(search_.fastest) < options_.top || beats(search_.fastest.back());
  }

  absl::Status Simulate(TrainingJob job) {
    ++search_.runs;
    job.check_memory = false;
    Cluster cluster(topology_, devices_);
    absl::StatusOr<TrainingResult> result = RunTraining(cluster, job);
    // JAX has no mesh for some shapes.
    if (ReasonOf(result.status()) == Reason::kInvalidMesh) return absl::OkStatus();
    PODSIM_RETURN_IF_ERROR(result.status());
    std::vector<TrainingResult>& fastest = search_.fastest;
    if (const auto rival = RivalOf(job); rival == fastest.end()) {
      fastest.push_back(*std::move(result));
    } else if (result->run.time < rival->run.time) {
      *rival = *std::move(result);
    }
    std::ranges::stable_sort(fastest, {},
                             [](const TrainingResult& shown) { return shown.run.time; });
    if (std::ssize(fastest) > options_.top) fastest.pop_back();
    return absl::OkStatus();
  }

  const Topology& topology_;
  const DeviceFactory& devices_;
  const SearchOptions& options_;
  // It runs nothing, and only gives a device's figures.
  Cluster idle_;
  // Bytes a second, over all the links of one device.
  double most_link_rate_ = 0;
  std::optional<int64_t> least_capacity_;
  bool are_alike_ = true;

  absl::Status first_refusal_;
  std::vector<Candidate> candidates_;
  LayoutSearch search_;
};

}  // namespace

absl::StatusOr<LayoutSearch> SearchLayouts(const Topology& topology, const DeviceFactory& devices,
                                           const TrainingJob& job, const SearchOptions& options) {
  if (options.top < 1 || options.most_runs < 1)
    return Refuse(Reason::kMisuse, "a search must give and simulate at least one layout");
  PODSIM_RETURN_IF_ERROR(CheckJobCounts(job, topology));
  PODSIM_RETURN_IF_ERROR(job.model.Completed().status());
  return Searcher(topology, devices, options).Run(job);
}

}  // namespace podsim
