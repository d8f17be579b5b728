// Collects the edits of --update and of `record`, and writes each file once.
#pragma once

#include <map>

#include "podsim/tools/reports/case_report.h"

namespace podsim {

class FileUpdates {
 public:
  // A step that an edit mends no longer fails.
  void Take(const Scenario& scenario, CaseReport& report);
  // Returns a complaint for each file that could not be written. Such a file stays as it was.
  std::vector<std::string> Write();

 private:
  // What `record` has for the cases of one matrix.
  struct RecordedMatrix {
    Scenario first_case;
    // Each case's label, and a list with an entry for each step.
    std::vector<std::pair<std::string, std::string>> cases;

    std::vector<TextEdit> Edits() const;
  };

  struct Update {
    // By where each lies in its file.
    std::map<size_t, RecordedMatrix> matrices;
    std::vector<Scenario> scenarios;
    std::vector<TextEdit> edits;
  };

  std::map<std::string, Update> updates_;
};

}  // namespace podsim
