// A file of the ways in which a backend is known to differ.
#pragma once

#include <atomic>
#include <deque>
#include <filesystem>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/scenario/scenario_result.h"

namespace podsim {

struct KnownDifference {
  // A name, or a glob.
  std::string scenario;
  // A kind of step, or a step's number. Unset is any.
  std::optional<std::string> step;
  // The difference lies here, or below.
  std::string path;
  std::string why;
};

// Safe to share between threads. It remembers which entries were needed.
class KnownDifferences {
 public:
  KnownDifferences() = default;
  // Throws BadInput.
  explicit KnownDifferences(const std::filesystem::path& path);

  // The entries that cover one scenario.
  class InScenario {
   public:
    InScenario(const KnownDifferences& all, const std::string& scenario);

    // Whether an entry covers a difference at `path` of the step. The step is then known to differ.
    bool Excuses(size_t position, std::string_view path, StepResult& step);
    // Fails the scenario for each entry that names it exactly, and was not needed.
    void Conclude(ScenarioResult& result) const;

   private:
    const KnownDifferences& all_;
    const std::string& scenario_;
    // Whether each was needed, by its number.
    std::map<size_t, bool> entries_;
  };

  // A complaint for each glob that no scenario so far has needed.
  std::vector<std::string> StaleGlobs() const;

 private:
  struct Entry : KnownDifference {
    std::string Complaint() const;
    bool Covers(size_t position, const StepResult& of) const;

    std::string place;
    mutable std::atomic<bool> was_tried = false;
    mutable std::atomic<bool> was_needed = false;
  };

  std::deque<Entry> entries_;
};

// `pattern` is the text itself, or a glob.
bool NameMatches(const std::string& pattern, const std::string& text);

}  // namespace podsim
