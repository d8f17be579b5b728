// What the page draws beyond the answers, each as a JSON object of a bounded size.
#pragma once

#include <string>

#include "podsim/sim/scenario/running/runner.h"

namespace podsim {

std::string TopologyDrawing(const Topology& topology);

// Whether the step puts the scenario's graph on devices.
bool PlacesGraph(const PlainRun& run, const AskedStep& step);
// The graph as the step places it, with reasons. Nodes that `result` finds wrong are always in it.
std::string GraphDrawing(const PlainRun& run, const AskedStep& step, const StepResult& result);

// How many ops a trace on this machine may hold.
size_t TimelineLimit(const Topology& topology);
// For a trace that was recorded with that limit.
std::string TimelineDrawing(const StepTrace& trace);

}  // namespace podsim
