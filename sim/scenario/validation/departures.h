// Real systems depart from XLA's arithmetic in a few known ways. This asks podsim a step again
// under each, to tell whether one explains a backend's element.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "podsim/sim/scenario/running/runner.h"

namespace podsim {

enum class Departure : uint8_t {
  kFlushedSubnormals,
  kUndefinedCasts,
  kSkippedNans,
  kFlushedAndSkipped
};
inline constexpr std::array kDepartures = {Departure::kFlushedSubnormals,
                                           Departure::kUndefinedCasts, Departure::kSkippedNans,
                                           Departure::kFlushedAndSkipped};

constexpr bool SkipsNans(Departure departure) {
  return departure == Departure::kSkippedNans || departure == Departure::kFlushedAndSkipped;
}

class Departures {
 public:
  // `answer` is podsim's to the step.
  Departures(const PlainRun& plain, const AskedStep& step, Json answer)
      : plain_(plain), step_(step), answer_(answer) {}

  // What an element of `values`, which is a list in the answer, becomes. Empty if it stays.
  std::optional<Json> Under(Departure departure, Json values, size_t element);

 private:
  struct Rerun {
    std::unique_ptr<JsonDocument> answer;
    // The list that was last asked for, and its elements in both answers.
    std::optional<Json> values;
    std::vector<Json> usual;
    std::vector<Json> changed;
  };

  const PlainRun& plain_;
  const AskedStep& step_;
  Json answer_;
  std::array<Rerun, kDepartures.size()> reruns_;
};

}  // namespace podsim
