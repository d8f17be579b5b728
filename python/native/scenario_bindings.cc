// Scenarios, which also carry each single step that Python asks for.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "podsim/fakes/fake_device.h"
#include "podsim/python/native/byte_arrays.h"
#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/topology_file.h"
#include "podsim/sim/scenario/scenario.h"
#include "podsim/sim/topology/json/topology_json.h"

namespace podsim::python {
namespace {

// A dtype's name, a shape, and the elements.
using LentArray = std::tuple<std::string, Shape, ByteArray>;

Tensor BorrowTensor(const LentArray& lent) {
  const auto& [name, shape, bytes] = lent;
  const std::optional<DType> dtype = ParseDType(name);
  if (!dtype) throw BadInput(Unknown("dtype", name, DTypeSpellings()));
  absl::StatusOr<Tensor> tensor =
      Tensor::Borrow(*dtype, shape, BytesIn(bytes), std::make_shared<ByteArray>(bytes));
  RaiseIfRefused(tensor.status());
  return *std::move(tensor);
}

nb::dict StepFor(const StepResult& step) {
  nb::dict described;
  described["kind"] = step.kind;
  described["answer"] = step.answer;
  described["display"] = TextOf(step.display);
  described["trace"] = step.trace;
  return described;
}

nb::dict RunScenario(const Scenario& scenario, const std::vector<LentArray>& inputs,
                     std::optional<uint64_t> seed, std::optional<uint64_t> seeds,
                     std::optional<std::string> topology, bool trace, bool lends_outputs) {
  LentArrays arrays;
  for (const LentArray& input : inputs) arrays.inputs.push_back(BorrowTensor(input));
  const ScenarioOptions options{.devices = &FakeDevices(),
                                .seed = seed,
                                .topology = std::move(topology),
                                .seeds = seeds,
                                .display = true,
                                .trace = trace,
                                .arrays = lends_outputs ? &arrays : nullptr};
  ScenarioResult result;
  {
    const nb::gil_scoped_release released;
    result = scenario.Run(options);
  }
  nb::list steps;
  for (const StepResult& step : result.steps) steps.append(StepFor(step));
  nb::list outputs;
  for (const Tensor& output : arrays.outputs)
    outputs.append(
        nb::make_tuple(std::string(NameOf(output.dtype())), LendBytes(output.bytes(), output)));
  nb::dict described;
  described["passed"] = result.passed();
  described["failures"] = TextOf(result.Failures());
  described["expected_failure"] = result.expected_failure;
  described["steps"] = steps;
  described["outputs"] = outputs;
  return described;
}

}  // namespace

void BindScenarios(nb::module_& module) {
  module.def("describe_topology",
             [](const std::string& name) { return WriteTopology(LoadTopology(name)); });
  nb::class_<Scenario>(module, "Scenario")
      .def_static("load", Scenario::Load)
      .def_static("parse",
                  [](std::string text, std::string file) {
                    return Scenario::Parse(std::move(text), {std::move(file)});
                  })
      .def_prop_ro("name", [](const Scenario& scenario) { return TextOf(scenario.name()); })
      .def_prop_ro("tags", &Scenario::tags)
      .def("run", RunScenario, nb::arg("inputs"), nb::arg("seed").none(), nb::arg("seeds").none(),
           nb::arg("topology").none(), nb::arg("trace"), nb::arg("lends_outputs"));
}

}  // namespace podsim::python
