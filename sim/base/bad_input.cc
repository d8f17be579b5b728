#include "podsim/sim/base/bad_input.h"

#include <utility>

#include "podsim/sim/base/support/text.h"

namespace podsim {

std::string FilePosition::ToString() const {
  if (line == 0) return file;
  std::string text = file.empty() ? Cat("line ", line) : Cat(file, ":", line);
  if (column > 0) Append(text, ":", column);
  return text;
}

BadInput::BadInput(FilePosition place, const std::string& problem)
    : std::runtime_error(place.file.empty() ? problem : Cat(place.ToString(), ": ", problem)),
      place_(std::move(place)),
      problem_(problem) {}

}  // namespace podsim
