#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "podsim/sim/hlo/syntax/scanner.h"
#include "podsim/sim/hlo/syntax/syntax.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/sharding/device_mesh.h"

namespace podsim {

// The attributes of one instruction, by type. A missing or malformed one is BadInput.
class HloAttributes {
 public:
  HloAttributes(const HloSyntax& module, const HloInstruction& op) : module_(module), op_(op) {}

  std::string_view Text(std::string_view key) const;
  HloScanner Scan(std::string_view key) const { return {Text(key), module_.file, op_.line}; }
  int64_t Integer(std::string_view key, std::optional<int64_t> otherwise = std::nullopt) const;
  // `{1,2}`. One that is missing is empty.
  Shape Integers(std::string_view key) const;
  // The only one of `dimensions`.
  int64_t Dimension() const;
  // `%a`, or `{%a, %b}`.
  std::vector<const HloComputation*> Computations(std::string_view key) const;
  const HloComputation& Computation(std::string_view key) const;
  // Of a collective-permute, or of a send or a recv between devices.
  std::optional<DeviceGroups> Pairs() const;
  // Empty is one group of all.
  DeviceGroups Groups() const;
  // Empty if it is elided, or has a type without values.
  std::optional<Tensor> Literal() const;

  [[noreturn]] void Fail(std::string_view problem) const { module_.Fail(op_, problem); }

 private:
  DeviceGroups ParseGroups(std::string_view text) const;

  const HloSyntax& module_;
  const HloInstruction& op_;
};

// `1_2x3_4`: for each dimension, its numbers.
std::vector<Shape> ScanByDimension(HloScanner& scanner);

}  // namespace podsim
