// An HLO module as its text has it. Views point into the module's text. Attributes stay text until
// someone needs them, so that those of any compiler and version can be read.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

struct HloArray {
  int64_t element_count() const { return Product(dimensions); }
  // The dimensions, major to minor in memory.
  Shape MemoryOrder() const;
  // Such as "f32[2,4]".
  std::string ToString() const;

  std::string_view element;
  // kUnknown for a token, and for the narrow types that TensorFlow lacks.
  DType dtype = DType::kUnknown;
  int element_bits = 0;
  // A dynamic one has its bound.
  Shape dimensions;
  bool is_dynamic = false;
  Shape minor_to_major;
  // The outermost tile, over the most minor dimensions. A 0 merges one into the next.
  Shape tile;
  int64_t memory_space = 0;
};

struct HloType {
  void AppendLeaves(std::vector<const HloArray*>& leaves) const;

  bool is_tuple = false;
  HloArray array;
  std::vector<HloType> elements;
  // Its arrays, and how many come before them in the tuple that it is an element of.
  int leaf_count = 1;
  int first_leaf = 0;
};

struct HloInstruction {
  std::optional<std::string_view> Find(std::string_view key) const;
  // Of a custom call; otherwise empty.
  std::string_view target() const;

  std::string_view name;
  std::string_view opcode;
  HloType type;
  // Positions of earlier instructions of its computation.
  std::vector<int> operands;
  // What a constant or a parameter has in place of operands.
  std::string_view literal;
  std::vector<std::pair<std::string_view, std::string_view>> attributes;
  int line = 0;
};

struct HloComputation {
  std::string_view name;
  std::vector<HloInstruction> instructions;
  int root = -1;
};

struct HloSyntax {
  [[noreturn]] void Fail(const HloInstruction& op, std::string_view problem) const;
  const HloComputation& entry() const { return computations[entry_position]; }
  // Such as "train.py:12", or empty. It passes over frames in installed packages.
  std::string SourceOf(const HloInstruction& op) const;

  std::string file;
  std::string text;
  // The module's name and attributes.
  HloInstruction header;
  std::string_view compiler;
  std::vector<HloComputation> computations;
  absl::flat_hash_map<std::string, int> positions;
  int entry_position = -1;
  // The rows of the stack-frame tables, by table and number.
  std::map<std::pair<std::string_view, int64_t>, std::string_view> rows;
};

// Fills in the rest from `file` and `text`.
void ParseHloText(HloSyntax& module);

// What follows `key` and an equals sign or a colon in a block of metadata or JSON, which may itself
// be an escaped string.
std::optional<std::string_view> TextAfter(std::string_view block, std::string_view key);
std::optional<int64_t> NumberAfter(std::string_view block, std::string_view key);
// The text of the string that `text` starts with, or else all of it.
std::string Unquoted(std::string_view text);

}  // namespace podsim
