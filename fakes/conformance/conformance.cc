#include "podsim/fakes/conformance/conformance.h"

#include <algorithm>

#include "podsim/fakes/conformance/internal/checks.h"
#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

std::vector<conformance::Check> AllChecks() {
  std::vector<conformance::Check> all;
  for (const conformance::Checks topic :
       {conformance::MemoryChecks(), conformance::DataChecks(), conformance::StreamChecks(),
        conformance::EventChecks(), conformance::CallbackChecks(), conformance::ErrorChecks(),
        conformance::RandomChecks()}) {
    all.insert(all.end(), topic.begin(), topic.end());
  }
  return all;
}

}  // namespace

std::vector<std::string> ConformanceChecks() {
  std::vector<std::string> names;
  for (const conformance::Check& check : AllChecks()) names.emplace_back(check.name);
  return names;
}

absl::Status RunConformanceCheck(std::string_view name, const DevicesUnderTest& devices,
                                 const ConformanceOptions& options) {
  if (devices.empty() || std::count(devices.begin(), devices.end(), nullptr) > 0)
    return Refuse(Reason::kMisuse, "a conformance check needs at least one device, and no null");
  if (options.seeds < 1)
    return Refuse(Reason::kMisuse, "a conformance check needs at least one seed");
  std::vector<std::string_view> known;
  for (const conformance::Check& check : AllChecks()) {
    known.push_back(check.name);
    if (check.name != name) continue;
    try {
      conformance::Probe probe(devices, options);
      check.run(probe);
      probe.Finish();
      return absl::OkStatus();
    } catch (const conformance::Verdict& verdict) {
      return verdict.status;
    }
  }
  return Refuse(Reason::kMisuse, Unknown("conformance check", name, known));
}

}  // namespace podsim
