// A scenario's "matrix": one case for each combination of its variables' values.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "podsim/sim/base/json/json.h"

namespace podsim {

class Matrix {
 public:
  // Throws BadInput.
  explicit Matrix(Json scenario);

  int64_t size() const { return size_; }
  // The scenario without its matrix, and with "${name}" replaced and the case's "recordings" in its
  // steps. The last variable varies fastest.
  std::string Case(int64_t number) const;
  // Such as "[topology=gpu-2, size=1MiB]".
  std::string Label(int64_t number) const;

 private:
  struct Variable {
    std::string_view name;
    std::vector<Json> values;
    // How many cases pass before its value changes.
    int64_t period = 1;

    size_t PositionIn(int64_t number) const { return number / period % values.size(); }
  };

  Json Lookup(std::string_view path, Json user, int64_t number) const;
  std::string Interpolate(std::string_view text, Json user, int64_t number) const;
  std::optional<std::string> Substitute(Json value, int64_t number) const;

  void ReadRecordings();

  Json scenario_;
  std::vector<Variable> variables_;
  int64_t size_ = 1;
  // By label.
  std::map<std::string, Json, std::less<>> recordings_;
};

}  // namespace podsim
