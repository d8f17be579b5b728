#include "podsim/fakes/conformance/internal/verdict.h"

#include <algorithm>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/text.h"

namespace podsim::conformance {

void Skip(std::string_view why) { throw Verdict{Refusal(Reason::kUnsupported, why)}; }

void Fail(std::string_view complaint) { throw Verdict{absl::InternalError(ToAbsl(complaint))}; }

void Expect(bool holds, std::string_view complaint) {
  if (!holds) Fail(complaint);
}

void ExpectData(const Data& found, const Data& wanted, std::string_view what) {
  if (found.size() != wanted.size())
    Fail(Cat(what, ": there are ", found.size(), " bytes, not ", wanted.size()));
  const auto [is, should] = std::mismatch(found.begin(), found.end(), wanted.begin());
  if (is != found.end())
    Fail(Cat(what, ": byte ", is - found.begin(), " is ", int{*is}, ", not ", int{*should}));
}

void ExpectError(const absl::Status& found, const absl::Status& wanted, std::string_view what) {
  if (absl::IsUnimplemented(found)) Skip(ToStd(found.message()));
  if (found.code() != wanted.code() ||
      ToStd(found.message()).find(ToStd(wanted.message())) == std::string_view::npos) {
    Fail(Cat(what, " is ", found.ToString(), ", not ", wanted.ToString()));
  }
}

void Must(const absl::Status& status, const Location& where) {
  if (status.ok()) return;
  if (absl::IsUnimplemented(status)) Skip(ToStd(status.message()));
  const std::string_view file = where.file_name();
  Fail(Cat("the call at ", file.substr(file.rfind('/') + 1), ":", where.line(), " fails with ",
           status.ToString()));
}

}  // namespace podsim::conformance
