// Random sequences give on the devices what they give on fakes.
#include "podsim/fakes/conformance/internal/checks.h"
#include "podsim/fakes/conformance/internal/random_sequence.h"
#include "podsim/fakes/fake_cluster.h"
#include "podsim/fakes/seeds.h"
#include "podsim/fakes/topology_builder.h"
#include "podsim/sim/base/support/check.h"

namespace podsim::conformance {
namespace {

std::vector<Observation> PlayOn(const DevicesUnderTest& devices, const std::vector<Lane>& lanes,
                                const ConformanceOptions& options, uint64_t seed,
                                bool with_kernels) {
  Probe probe(devices, options);
  std::vector<Observation> seen = PlayRandomSequence(probe, lanes, seed, with_kernels);
  probe.Finish();
  return seen;
}

std::vector<Observation> PlayOnFakes(int count, uint64_t seed, bool with_kernels) {
  const auto cluster =
      std::make_shared<FakeCluster>(TopologyBuilder().Devices("GPU", count).Build().value());
  DevicesUnderTest fakes;
  for (Device* fake : cluster->devices()) fakes.emplace_back(cluster, fake);
  std::vector<Observation> seen = PlayOn(fakes, CreateLanes(fakes), {}, seed, with_kernels);
  // A sequence with a race would have more than one right result.
  PODSIM_CHECK(cluster->CheckClean().ok());
  return seen;
}

void CompareWithFakes(const Probe& probe, bool with_kernels) {
  const std::vector<uint64_t> seeds = SeedsToTry(probe.options().seeds);
  const std::vector<Lane> lanes = CreateLanes(probe.devices());
  for (const uint64_t seed : seeds) {
    const std::vector<Observation> wanted =
        PlayOnFakes(static_cast<int>(probe.devices().size()), seed, with_kernels);
    try {
      const std::vector<Observation> found =
          PlayOn(probe.devices(), lanes, probe.options(), seed, with_kernels);
      for (size_t i = 0; i < wanted.size(); ++i) {
        if (found[i].code != wanted[i].code) {
          Fail(Cat(wanted[i].step, " ends with ", absl::StatusCodeToString(found[i].code), ", not ",
                   absl::StatusCodeToString(wanted[i].code)));
        }
        ExpectData(found[i].data, wanted[i].data, wanted[i].step);
      }
    } catch (const Verdict& verdict) {
      if (absl::IsUnimplemented(verdict.status)) throw;
      Fail(Cat(verdict.status.message(), "\n  ", ReplayHint(seed)));
    }
  }
}

void RandomCopiesMatchTheFake(Probe& probe) { CompareWithFakes(probe, /*with_kernels=*/false); }
void RandomOpsMatchTheFake(Probe& probe) { CompareWithFakes(probe, /*with_kernels=*/true); }

}  // namespace

Checks RandomChecks() {
  static constexpr Check kChecks[] = {
      PODSIM_NAMED_CHECK(RandomCopiesMatchTheFake),
      PODSIM_NAMED_CHECK(RandomOpsMatchTheFake),
  };
  return kChecks;
}

}  // namespace podsim::conformance
