// Answers in a form made for people. Each function gives whole lines.
#pragma once

#include <string>
#include <vector>

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

struct Answered {
  Json step;
  Json answer;
  const Topology& topology;

  // For a full name in the answer.
  std::string ShortName(Json device) const;
};

// Columns as wide as their widest cells. Rows past the 200th are only counted.
class TextTable {
 public:
  explicit TextTable(std::vector<std::string> heading = {});

  bool is_full() const;
  void Add(std::vector<std::string> row);
  std::string ToString() const;

 private:
  std::vector<std::vector<std::string>> rows_;
  int64_t left_out_ = 0;
};

std::string TimeOf(Json nanoseconds);
// From the answer's `calibration`, such as "kernels, collectives; not messages".
std::string CalibratedPartsOf(Json answer);

// A row for each member.
std::string DisplayMembers(const Answered& answered);

// The answer's explanations, and perhaps its warnings.
std::string DisplayNotes(Json answer, bool with_warnings);

// The `tiles` of an answer, drawn over their first two dimensions, and then listed.
std::string DisplayTiles(const Answered& answered);

}  // namespace podsim
