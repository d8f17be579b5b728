#include "podsim/sim/base/refusal_details.h"

#include <string_view>

#include "absl/strings/cord.h"

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

constexpr char kNodesPayload[] = "podsim/nodes";
constexpr char kCyclePayload[] = "podsim/cycle";
constexpr char kHintPayload[] = "podsim/hint";

// A name may hold any byte, so each text follows its length and a colon.
void SetTextsPayload(absl::Status& status, const char* key, const std::vector<std::string>& texts) {
  std::string payload;
  for (const std::string& text : texts) Append(payload, text.size(), ":", text);
  status.SetPayload(key, absl::Cord(payload));
}

std::vector<std::string> TextsPayload(const absl::Status& status, const char* key) {
  const std::string payload(status.GetPayload(key).value_or(absl::Cord()));
  std::vector<std::string> texts;
  std::string_view rest = payload;
  while (!rest.empty()) {
    const size_t colon = rest.find(':');
    PODSIM_CHECK(colon != std::string_view::npos);
    const size_t length = ParseInt(rest.substr(0, colon)).value();
    texts.emplace_back(rest.substr(colon + 1, length));
    rest = rest.substr(colon + 1 + length);
  }
  return texts;
}

std::string HintLine(const Hint& hint) {
  return Cat("\n  ", hint.advice, ", or set \"", hint.option, "\": true.");
}

}  // namespace

absl::Status WithNodes(absl::Status status, const std::vector<std::string>& names) {
  SetTextsPayload(status, kNodesPayload, names);
  return status;
}

std::vector<std::string> NodesOf(const absl::Status& status) {
  return TextsPayload(status, kNodesPayload);
}

absl::Status WithCycle(absl::Status status, const std::vector<BlockedDevice>& cycle) {
  std::vector<std::string> texts;
  for (const auto& [device, op] : cycle) texts.insert(texts.end(), {device, op});
  SetTextsPayload(status, kCyclePayload, texts);
  return status;
}

std::vector<BlockedDevice> CycleOf(const absl::Status& status) {
  const std::vector<std::string> texts = TextsPayload(status, kCyclePayload);
  std::vector<BlockedDevice> cycle;
  for (size_t i = 0; i < texts.size(); i += 2) cycle.push_back({texts[i], texts.at(i + 1)});
  return cycle;
}

absl::Status WithHint(const absl::Status& status, const Hint& hint) {
  absl::Status hinted = WithMessage(status, Cat(status.message(), HintLine(hint)));
  SetTextsPayload(hinted, kHintPayload, {hint.advice, hint.option});
  return hinted;
}

std::optional<Hint> HintOf(const absl::Status& status) {
  const std::vector<std::string> texts = TextsPayload(status, kHintPayload);
  if (texts.empty()) return std::nullopt;
  return Hint{texts[0], texts.at(1)};
}

std::string MessageWithoutHint(const absl::Status& status) {
  std::string message(status.message());
  const std::optional<Hint> hint = HintOf(status);
  const std::string line = hint ? HintLine(*hint) : "";
  // WithMessage may have replaced all of it.
  if (message.ends_with(line)) message.resize(message.size() - line.size());
  return message;
}

}  // namespace podsim
