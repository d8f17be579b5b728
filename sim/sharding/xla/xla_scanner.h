// The tokens that XLA's shardings and replica groups share. Failures have no reason yet: the
// caller knows what was being read.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/model/tensor.h"

namespace podsim {

// Positive sizes, within the limits on rank and devices. A refusal continues a sentence.
absl::Status CheckDeviceGrid(const Shape& grid);

// Counts from 0, reshapes to `dims`, transposes by `perm` and flattens.
absl::StatusOr<std::vector<int>> IotaDevices(const Shape& dims, const Shape& perm);

// White space may stand between any two tokens.
class XlaScanner {
 public:
  explicit XlaScanner(std::string_view text) : rest_(text) {}

  bool Take(std::string_view token);
  absl::Status Expect(std::string_view token);
  absl::Status ExpectEnd();
  absl::Status Unexpected(std::string_view wanted) const;

  // In either kind of quotes, or a bare word.
  absl::StatusOr<std::string> Name();
  // One that fits an int.
  absl::StatusOr<int> Number();
  // One or more, with commas between.
  absl::StatusOr<Shape> Numbers();
  absl::StatusOr<Shape> List(std::string_view open, std::string_view close);
  // What follows "<=": [4,2]T(1,0).
  absl::StatusOr<std::vector<int>> Iota();
  // A block in braces, whatever it holds.
  absl::Status SkipBlock();

 private:
  std::string_view rest_;
};

}  // namespace podsim
