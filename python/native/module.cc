#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "podsim/python/native/bindings.h"
#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/io/atomic_file.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/scenario/running/step_answer.h"
#include "podsim/tools/cli/outputs.h"

namespace podsim::python {
namespace {

using OptionalPath = std::optional<std::string>;

nb::object ErrorClass(const char* name) { return nb::module_::import_("podsim.errors").attr(name); }

void TranslateBadInput(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const BadInput& error) {
    PyErr_SetObject(ErrorClass("BadInput").ptr(), TextOf(error.what()).ptr());
  }
}

void CheckOutputs(const std::vector<std::string>& inputs, const OptionalPath& report,
                  const OptionalPath& trace, const OptionalPath& html,
                  const OptionalPath& scenario) {
  CommandFiles files;
  files.AddInputs(inputs);
  files.AddOutput("--report", report, OutputKind::kScriptReport);
  files.AddOutput("--trace", trace, OutputKind::kTrace);
  files.AddOutput("--html", html, OutputKind::kHtml);
  files.AddOutput("--save-scenario", scenario, OutputKind::kSavedScenario);
  files.Check();
}

double NanosecondsIn(std::string_view text) {
  const absl::StatusOr<double> time = ParseQuantity(text, QuantityKind::kTime);
  if (!time.ok()) throw BadInput(std::string(time.status().message()));
  return *time;
}

}  // namespace

void RaiseIfRefused(const absl::Status& status) {
  if (status.ok()) return;
  const nb::object refusal = ErrorClass("Refusal").attr("from_answer")(RefusalJson(status));
  PyErr_SetObject(refusal.type().ptr(), refusal.ptr());
  nb::raise_python_error();
}

nb::str TextOf(std::string_view text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

}  // namespace podsim::python

NB_MODULE(_native, module) {  // NOLINT: the macro's own code.
  using namespace podsim;
  using namespace podsim::python;
  // JAX keeps a pod's client to the end of the process.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(TranslateBadInput);
  module.def("check_outputs", CheckOutputs, nb::arg("inputs"), nb::arg("report").none(),
             nb::arg("trace").none(), nb::arg("html").none(), nb::arg("scenario").none());
  module.def("stamped_scenario", [](std::string json) {
    return Stamped(FormatJson(JsonDocument::Parse(std::move(json))->root()) + "\n",
                   OutputKind::kSavedScenario);
  });
  module.def("write_file", WriteFileAtomically);
  module.def("nanoseconds_in", NanosecondsIn);
  module.def("printable", EscapeControls);
  module.def("format_bytes", FormatBytes);
  module.def("format_time",
             [](int64_t nanoseconds) { return FormatTime(std::chrono::nanoseconds(nanoseconds)); });
  BindScenarios(module);
  BindPod(module);
  BindRanks(module);
}
