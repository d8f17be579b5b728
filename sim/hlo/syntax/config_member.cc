#include "podsim/sim/hlo/syntax/config_member.h"

#include <string_view>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/json/json_edit.h"

namespace podsim {

ConfigMember::ConfigMember(const HloInstruction& op, std::string_view key) {
  const std::string_view text = op.Find("backend_config").value_or("");
  // A config may hold megabytes of a kernel's code, and most lack the key.
  if (text.find(key) == std::string_view::npos) return;
  try {
    document_ = JsonDocument::Parse(Unquoted(text));
  } catch (const BadInput&) {
    return;
  }
  VisitJson(document_->root(), [&](Json value) {
    if (!value_ && value.key() == key && !value.is_null()) value_ = value;
  });
}

}  // namespace podsim
