#pragma once

#include <string>
#include <string_view>

#include "podsim/sim/base/json/json.h"

namespace podsim {

// How notes spell the options of a run. By default they are a scenario's keys.
struct HloOptionNames {
  std::string_view memory_fraction = R"("memory_fraction")";
  std::string_view as_compiled = R"("as_compiled")";
  std::string_view attention = R"("attention")";
  std::string_view op_costs = R"("op_costs")";
};

// The answer of a run of HLO, for people.
std::string DisplayHlo(Json answer, const HloOptionNames& names = {});

// Parts of it, to compare several answers in a table.
// Each takes an answer, or one of its readings.
std::string HloStepTime(Json answer);
std::string HloPeakMemory(Json answer);
std::string HloDeviceOrder(Json answer);
// Whole lines.
std::string HloNotes(Json answer, const HloOptionNames& names);

}  // namespace podsim
