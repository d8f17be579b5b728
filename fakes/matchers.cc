#include "podsim/fakes/matchers.h"

#include <cmath>

#include "podsim/fakes/internal/audit.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

std::string CompareValues(const Tensor& tensor, const std::vector<double>& wanted, double abs,
                          double rel) {
  if (!tensor.has_values()) return "it has no values";
  const std::vector<double> values = tensor.ToDoubles();
  if (values.size() != wanted.size()) return Cat("it has ", Counted(std::ssize(values), "value"));
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_same = values[i] == wanted[i] || (std::isnan(values[i]) && std::isnan(wanted[i]));
    if (is_same) continue;
    const bool is_close = std::isfinite(wanted[i]) &&
                          std::abs(values[i] - wanted[i]) <= abs + (rel * std::abs(wanted[i]));
    if (is_close) continue;
    return Cat("element ", i, " is ", values[i], ", which is ", values[i] - wanted[i], " from ",
               wanted[i]);
  }
  return "";
}

std::string SomeValues(std::vector<double> values) {
  constexpr size_t kMostShown = 12;
  const bool is_cut = values.size() > kMostShown;
  values.resize(std::min(values.size(), kMostShown));
  return Cat("{", Join(values), is_cut ? ", ...}" : "}");
}

using OpsByDevice = std::map<int, std::vector<const TraceEvent*>>;

void NeedOps(const Trace& trace) {
  if (trace.empty()) throw BadInput("the trace is empty; is record_trace set?");
}

OpsByDevice OpsNamed(const Trace& trace, const std::string& name) {
  NeedOps(trace);
  OpsByDevice ops;
  for (const TraceEvent& event : trace) {
    if (event.name == name) ops[event.device].push_back(&event);
  }
  if (ops.empty()) throw BadInput(Cat("no op of the trace has the name ", Quoted(name)));
  return ops;
}

template <typename Judge>
Matcher<Trace> OfTwoOps(std::string description, const std::string& first,
                        const std::string& second, Judge judge) {
  return {std::move(description), [first, second, judge](const Trace& trace) {
            OpsByDevice firsts = OpsNamed(trace, first);
            return judge(firsts, OpsNamed(trace, second));
          }};
}

}  // namespace

Matcher<absl::Status> Succeeds() {
  return {"succeeds", [](const absl::Status& status) {
            return status.ok() ? "" : Cat("it fails: ", status.message());
          }};
}

Matcher<absl::Status> FailsWith(Reason reason) {
  return {Cat("fails with ", NameOf(reason)), [reason](const absl::Status& status) -> std::string {
            if (ReasonOf(status) == reason) return "";
            if (status.ok()) return "it succeeds";
            return Cat("it fails with ", ReasonOf(status) ? NameOf(*ReasonOf(status)) : "no reason",
                       ": ", status.message());
          }};
}

Matcher<absl::Status> OnDevices(std::vector<int> ids) {
  std::sort(ids.begin(), ids.end());
  return {Cat("blames the devices ", Bracketed(ids)), [ids](const absl::Status& status) {
            return DevicesOf(status) == ids ? ""
                                            : Cat("it blames [", Ranges(DevicesOf(status)), "]");
          }};
}

Matcher<absl::Status> Mentions(std::string text) {
  std::string description = Cat("mentions ", Quoted(text));
  return {std::move(description),
          [text = std::move(text)](const absl::Status& status) -> std::string {
            if (status.ok()) return "it succeeds";
            return status.message().find(text) != std::string::npos
                       ? ""
                       : Cat("it says: ", status.message());
          }};
}

Matcher<Tensor> IsTensor(Tensor expected, double abs, double rel) {
  std::string description = Cat("is ", expected.TypeString(), SomeValues(expected.ToDoubles()));
  return {std::move(description),
          [expected = std::move(expected), abs, rel](const Tensor& tensor) -> std::string {
            if (tensor.TypeString() != expected.TypeString())
              return Cat("it is ", tensor.TypeString());
            if (!expected.has_values()) return tensor.has_values() ? "it has values" : "";
            std::string objection = CompareValues(tensor, expected.ToDoubles(), abs, rel);
            // Doubles cannot tell every two 64-bit integers apart.
            const bool is_wide = tensor.dtype() == DType::kS64 || tensor.dtype() == DType::kU64;
            if (objection.empty() && is_wide && abs == 0 && rel == 0 && tensor != expected)
              return "its low bits differ";
            return objection;
          }};
}

Matcher<Tensor> HoldsValues(std::vector<double> values, double abs, double rel) {
  std::string description = Cat("holds ", SomeValues(values));
  return {std::move(description), [values = std::move(values), abs, rel](const Tensor& tensor) {
            return CompareValues(tensor, values, abs, rel);
          }};
}

Matcher<FakeCluster> HasNoLiveBuffers() {
  return {"has no live buffers", [](const FakeCluster& cluster) {
            const auto buffers = cluster.live_buffers();
            return buffers.empty() ? "" : Cat("it has ", buffers.size(), DescribeBuffers(buffers));
          }};
}

Matcher<FakeCluster> HasNoHazards() {
  return {"has no hazards", [](const FakeCluster& cluster) {
            return cluster.hazards().empty() ? "" : std::string(cluster.hazards()[0].message());
          }};
}

Matcher<FakeCluster> HasPeakMemoryAtMost(int64_t bytes) {
  return {Cat("has a peak of at most ", bytes, " bytes on each device"),
          [bytes](const FakeCluster& cluster) -> std::string {
            for (int index = 0; index < cluster.topology().device_count(); ++index) {
              const Device* device = cluster.cluster().device_if_made(index);
              if (device == nullptr || device->memory().peak <= bytes) continue;
              return Cat(cluster.topology().ShortName(index), " reaches ", device->memory().peak);
            }
            return "";
          }};
}

Matcher<FakeCluster> TookAtMost(Duration time) {
  return {Cat("took at most ", FormatTime(time)), [time](const FakeCluster& cluster) {
            return cluster.now() <= time
                       ? ""
                       : Cat("it took ", FormatTime(cluster.now() - time), " more");
          }};
}

Matcher<FakeCluster> TookAtLeast(Duration time) {
  return {Cat("took at least ", FormatTime(time)), [time](const FakeCluster& cluster) {
            return cluster.now() >= time
                       ? ""
                       : Cat("it took ", FormatTime(time - cluster.now()), " less");
          }};
}

Matcher<Trace> RanOp(std::string name, int times) {
  std::string description = Cat("has ", Quoted(name), " ", Counted(times, "time"));
  return {std::move(description),
          [name = std::move(name), times](const Trace& trace) -> std::string {
            const auto count = std::count_if(trace.begin(), trace.end(),
                                             [&](const TraceEvent& e) { return e.name == name; });
            NeedOps(trace);
            return count == times ? "" : Cat("it has it ", Counted(count, "time"));
          }};
}

Matcher<Trace> RunsBefore(const std::string& first, const std::string& second) {
  return OfTwoOps(Cat("runs ", Quoted(first), " before ", Quoted(second)), first, second,
                  [](OpsByDevice& firsts, const OpsByDevice& seconds) -> std::string {
                    for (const auto& [device, later] : seconds) {
                      for (size_t i = 0; i < later.size(); ++i) {
                        const bool is_in_order =
                            i < firsts[device].size() && firsts[device][i]->end <= later[i]->start;
                        if (is_in_order) continue;
                        return Cat(Quoted(later[i]->name), " starts first at ",
                                   FormatTime(later[i]->start), ", on the device at index ",
                                   device);
                      }
                    }
                    return "";
                  });
}

Matcher<Trace> Overlaps(const std::string& first, const std::string& second) {
  return OfTwoOps(Cat("overlaps ", Quoted(first), " with ", Quoted(second)), first, second,
                  [](OpsByDevice& firsts, const OpsByDevice& seconds) -> std::string {
                    for (const auto& [device, others] : seconds) {
                      for (const TraceEvent* a : firsts[device]) {
                        const auto meets = [&](const TraceEvent* b) {
                          return a != b && a->start < b->end && b->start < a->end;
                        };
                        if (std::any_of(others.begin(), others.end(), meets)) return "";
                      }
                    }
                    return "on every device they run one after the other";
                  });
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << tensor.TypeString() << (tensor.has_values() ? SomeValues(tensor.ToDoubles()) : "");
}

std::ostream& operator<<(std::ostream& out, const TraceEvent& event) {
  return out << Quoted(event.name) << " from " << FormatTime(event.start) << " to "
             << FormatTime(event.end);
}

std::ostream& operator<<(std::ostream& out, const FakeCluster& cluster) {
  return out << "a cluster of " << Counted(cluster.topology().device_count(), "device") << " at "
             << FormatTime(cluster.now());
}

}  // namespace podsim
