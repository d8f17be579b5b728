// A compiled XLA program, from the text of JAX's `.lower(...).compile().as_text()`:
//
//   HloModule module = *HloModule::Load("step.hlo");
//
// formats/hlo_file.h reads binary modules too, and lowering/run_hlo.h runs one.

#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace podsim {

struct HloSyntax;

// Immutable, and cheap to copy and to share between threads.
class HloModule {
 public:
  // Both throw BadInput, with the line, for text that is cut off or malformed. They refuse
  // StableHLO, and a module that has not been partitioned.
  static absl::StatusOr<HloModule> Load(const std::filesystem::path& path);
  static absl::StatusOr<HloModule> Parse(std::string text, std::string file = {});

  std::string_view name() const;
  // "cpu", "gpu" or "tpu". The text does not say, so a module with no sign of another is "cpu".
  std::string_view compiler() const;

  // For podsim itself. It is not part of the stable interface.
  const HloSyntax& syntax() const { return *syntax_; }

 private:
  explicit HloModule(std::shared_ptr<const HloSyntax> syntax) : syntax_(std::move(syntax)) {}

  std::shared_ptr<const HloSyntax> syntax_;
};

}  // namespace podsim
