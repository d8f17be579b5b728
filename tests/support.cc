#include "podsim/tests/support.h"

#include <rapidcheck.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>

#include "podsim/fakes/fake_device.h"
#include "podsim/fakes/seeds.h"
#include "podsim/sim/base/io/atomic_file.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/scenario/scenario.h"
#include "podsim/tools/cli/commands.h"

namespace podsim {

ProgramRun Podsim(std::vector<std::string> arguments, const std::string& input,
                  std::map<std::string, std::string> environment) {
  std::istringstream in(input);
  std::ostringstream out;
  std::ostringstream err;
  const int status = RunProgram(std::move(arguments),
                                {in, out, err, "podsim", PODSIM_PROGRAM, std::move(environment)});
  return {status, out.str(), err.str()};
}

bool ProcessEnds(int process) {
  for (int turns = 0; turns < 3000; ++turns) {
    std::string state;
    std::getline(std::ifstream(Cat("/proc/", process, "/stat")), state);
    if (state.empty() || state.find(") Z ") != std::string::npos) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

std::string FailuresOf(const std::string& scenario) {
  return Scenario::Parse(scenario, {.file = "test.json"})
      .at(0)
      .Run({.devices = &FakeDevices()})
      .Failures();
}

std::string AnswerOf(const std::string& scenario) {
  return Scenario::Parse(scenario, {.file = "test.json"})
      .at(0)
      .Run({.devices = &FakeDevices()})
      .steps.back()
      .answer;
}

std::string ComplaintOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const BadInput& error) {
    return error.what();
  }
  return "no complaint";
}

std::string ComplaintOf(const std::string& scenario) {
  return ComplaintOf([&] { FailuresOf(scenario); });
}

std::string Outcome(const absl::Status& status) {
  if (status.ok()) return "ok";
  return ReasonOf(status) ? Cat(NameOf(*ReasonOf(status)), ": ", status.message())
                          : status.ToString();
}

void CheckProperty(const std::function<void()>& property, int cases) {
  rc::detail::TestParams parameters;
  parameters.seed = TestSeed() + 1;
  parameters.maxSuccess = cases;
  const rc::detail::TestResult result =
      rc::detail::checkTestable([&] { property(); }, rc::detail::TestMetadata(), parameters);
  rc::detail::FailureResult failure;
  result.match(failure);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << failure.description;
}

int Draw(int least, int most) { return *rc::gen::resize(100, rc::gen::inRange(least, most + 1)); }

std::vector<int> DrawPermutation(int count) {
  std::vector<int> order = CountUp(count);
  for (int i = 0; i + 1 < count; ++i) std::swap(order[i], order[Draw(i, count - 1)]);
  return order;
}

void Require(bool condition, const std::string& context) {
  if (!condition) RC_FAIL(context);
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = (std::filesystem::temp_directory_path() / "podsim-XXXXXX").string();
  PODSIM_CHECK(mkdtemp(pattern.data()) != nullptr);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::Write(const std::string& name, const std::string& contents) const {
  std::filesystem::create_directories((path_ / name).parent_path());
  WriteFileAtomically(path_ / name, contents);
  return (path_ / name).string();
}

}  // namespace podsim
