#include "podsim/sim/training/transformer.h"

#include <algorithm>

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/training/json/training_json.h"

namespace podsim {
namespace {

const Keyed<Transformer>& NamedModels() {
  static const auto kModels = Read<Keyed<Transformer>>(
      JsonDocument::Parse(std::string(EmbeddedFile("sim/training/models.json")))->root());
  return kModels;
}

}  // namespace

std::optional<Transformer> Transformer::Named(std::string_view name) {
  for (const auto& [known, model] : NamedModels()) {
    if (EqualsIgnoringCase(known, name)) return model;
  }
  return std::nullopt;
}

std::vector<std::string_view> Transformer::Names() {
  std::vector<std::string_view> names;
  for (const auto& [name, model] : NamedModels()) names.emplace_back(name);
  return names;
}

absl::StatusOr<Transformer> Transformer::Completed() const {
  const auto invalid = [](const auto&... pieces) {
    return Refuse(Reason::kInvalidProgram, "the model ", pieces...);
  };
  if (std::min({layers, hidden, heads, vocab}) < 1)
    return invalid("needs layers, hidden, heads and vocab, each at least 1");
  const auto [least, most] =
      std::minmax({layers, hidden, heads, kv_heads, head_dim, ffn, vocab, experts,
                   experts_per_token, shared_ffn, window, windowed_layers.value_or(0)});
  if (least < 0) return invalid("has a negative size");
  if (most > limits::kModelSize)
    return Refuse(Reason::kLimitExceeded, "a size of the model passes the limit of ",
                  limits::kModelSize);
  if (head_dim == 0 && hidden % heads != 0)
    return invalid("needs a head_dim, since ", heads, " heads do not divide a hidden size of ",
                   hidden);
  if (kv_heads > 0 && heads % kv_heads != 0)
    return invalid("has ", heads, " heads, which its ", kv_heads, " kv_heads do not divide");
  if (experts_per_token > experts || (experts > 0 && experts_per_token == 0))
    return invalid("needs experts_per_token from 1 to its ", Counted(experts, "expert"));
  if (shared_ffn > 0 && experts == 0) return invalid("has a shared_ffn, but no experts");
  if (windowed_layers > layers) return invalid("has more windowed_layers than layers");

  constexpr int kUsualMlpWidths = 4;
  Transformer model = *this;
  if (kv_heads == 0) model.kv_heads = heads;
  if (head_dim == 0) model.head_dim = hidden / heads;
  if (ffn == 0) model.ffn = kUsualMlpWidths * hidden;
  return model;
}

}  // namespace podsim
