#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/hlo/syntax/syntax.h"

namespace podsim {

// The first member with a given key in an op's `backend_config`, at any depth: versions of XLA wrap
// one message differently. A config that is no JSON has no members.
class ConfigMember {
 public:
  ConfigMember(const HloInstruction& op, std::string_view key);

  // Valid while this lives.
  const std::optional<Json>& value() const { return value_; }
  std::optional<Json> Find(std::string_view key) const {
    return value_ ? value_->Given(key) : std::nullopt;
  }
  // Empty unless it is a string.
  std::string_view text() const { return value_ && value_->is_string() ? value_->AsString() : ""; }

 private:
  std::unique_ptr<JsonDocument> document_;
  std::optional<Json> value_;
};

}  // namespace podsim
