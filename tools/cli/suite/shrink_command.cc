#include <ostream>

#include "podsim/fakes/fake_device.h"
#include "podsim/sim/base/io/atomic_file.h"
#include "podsim/sim/scenario/fuzzing/failure_shrinking.h"
#include "podsim/sim/scenario/reading/scenario_stream.h"
#include "podsim/tools/cli/suite/flags.h"

namespace podsim {

int ShrinkCommand(ShrinkFlags flags, const Console& console) {
  flags.options.devices = &FakeDevices();
  CommandFiles files;
  files.AddInputs(flags.selection.paths);
  files.AddInput(flags.options.topology);
  files.AddOutput("--out", flags.out_file, OutputKind::kShrunkScenario);
  files.Check();
  bool has_any = false;
  // What makes a run red comes before what is expected to fail.
  for (const bool is_expected : {false, true}) {
    ScenarioStream stream(flags.selection.paths);
    while (const std::optional<Scenario> scenario = stream.Next()) {
      if (!flags.selection.Takes(*scenario) ||
          scenario->source().input.expected_failure.has_value() != is_expected)
        continue;
      has_any = true;
      const std::optional<ShrunkFailure> shrunk = ShrinkFailure(*scenario, flags.options);
      if (!shrunk) continue;
      if (flags.out_file) {
        WriteFileAtomically(*flags.out_file,
                            Stamped(shrunk->scenario, OutputKind::kShrunkScenario));
      } else {
        console.out << shrunk->scenario << std::flush;
      }
      console.err << scenario->name() << ": " << shrunk->cause << "\n  from " << shrunk->before
                  << "\n  to   " << shrunk->after << '\n';
      return kExitPassed;
    }
  }
  if (!has_any) flags.selection.FailAsEmpty();
  throw BadInput(
      "nothing fails, so there is nothing to shrink. Give the --seed that failed, or --seeds to "
      "search for one.");
}

}  // namespace podsim
