// Turns cases into the page's data. It spends fixed budgets, so that a page stays small enough.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/topology/topology.h"
#include "podsim/tools/reports/case_report.h"

namespace podsim {

// An element that holds JSON for the page's scripts. No text within can end it.
std::string DataElement(std::string_view attributes, std::string_view json);

class CaseWriter {
 public:
  explicit CaseWriter(std::string program) : program_(std::move(program)) {}

  // The case's element, after its topology's if that is new. Empty if the list is full.
  std::string Elements(const CaseReport& report, int64_t number);

 private:
  class Bytes {
   public:
    explicit Bytes(size_t mebibytes) : left_(mebibytes << 20) {}
    // No piece gets over half of what is left, so that small ones still fit after large ones.
    bool Take(size_t bytes);
    bool is_spent() const { return left_ < kLeastUseful; }

   private:
    static constexpr size_t kLeastUseful = 4096;
    size_t left_;
  };

  struct Budget {
    int64_t rows = 0;
    // Differences, messages and replay commands, which long answers must not crowd out.
    Bytes outcomes;
    Bytes answers;
    Bytes drawings;
    // How many more cases may be placed or run again. A long trace counts as several.
    int64_t replays = 0;
  };

  struct DrawnTopology {
    Topology topology;
    std::string drawing;
    uint64_t hash = 0;
  };

  static void WriteJson(std::string_view key, std::string json, Budget& budget, JsonWriter& out);
  static void WriteDrawing(std::string_view key, const std::string& json, Budget& budget,
                           JsonWriter& out);
  static void WriteStep(const CaseReport& report, size_t position, Budget& budget, JsonWriter& out);
  static void WriteDrawings(const CaseReport& report, Budget& budget, JsonWriter& out);
  // Adds the element of a new one to `elements`. Empty if there is no room for it.
  std::optional<size_t> NumberOf(const Topology& topology, Budget& budget, std::string& elements);

  std::string program_;
  // Each has its own, because a failure may come after any number of other cases.
  Budget failures_{.rows = 50000,
                   .outcomes = Bytes(16),
                   .answers = Bytes(24),
                   .drawings = Bytes(24),
                   .replays = 200};
  Budget others_{.rows = 50000,
                 .outcomes = Bytes(4),
                 .answers = Bytes(16),
                 .drawings = Bytes(8),
                 .replays = 100};
  // By the hash of the drawing.
  std::map<uint64_t, size_t> topology_numbers_;
  // Neighbouring cases mostly share one, which then need not be drawn to be recognised.
  std::optional<DrawnTopology> last_topology_;
};

}  // namespace podsim
