// The numbers and lists of devices that XLA's shardings and replica groups share. Each function
// throws BadInput, which the reader of the whole text turns into a refusal.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/support/text_cursor.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

// One that fits an int.
int ScanNumber(TextCursor& in);
// One or more, with commas between.
std::vector<int> ScanNumbers(TextCursor& in);
// The same, in brackets.
Shape ScanList(TextCursor& in, std::string_view open, std::string_view close);
// What follows "<=": [4,2]T(1,0).
std::vector<int> ScanIota(TextCursor& in);
// A block in braces, whatever it holds.
void SkipBlock(TextCursor& in);

template <typename T>
T ValueOrBadInput(absl::StatusOr<T> result) {
  if (!result.ok()) throw BadInput(std::string(result.status().message()));
  return *std::move(result);
}

}  // namespace podsim
