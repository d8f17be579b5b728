// The sizes of a decoder-only transformer:
//
//   Transformer llama = *Transformer::Named("llama3-70b");
//   Transformer own = {.layers = 24, .hidden = 2048, .heads = 16, .vocab = 50304};
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace podsim {

struct Transformer {
  // In any letter case. Empty for a name that is not among Names.
  static std::optional<Transformer> Named(std::string_view name);
  static std::vector<std::string_view> Names();

  // The same with every default filled in. Refuses sizes that no model can have.
  absl::StatusOr<Transformer> Completed() const;

  int layers = 0;
  int hidden = 0;
  int heads = 0;
  // For these three, 0 is `heads`, `hidden / heads` and `4 * hidden`.
  int kv_heads = 0;
  int head_dim = 0;
  // The width of the MLP, or of one expert's.
  int ffn = 0;
  int vocab = 0;
  // Whether the MLP has a gate, as SwiGLU does, and so three matrices.
  bool gated_mlp = false;
  // Whether the output layer uses the embedding's weights.
  bool tied_embeddings = false;

  // Of a mixture of experts; 0 for a dense model.
  int experts = 0;
  int experts_per_token = 0;
  // The width of an MLP beside the experts that every token goes through.
  int shared_ffn = 0;

  // How many tokens back a token attends; 0 for all.
  int window = 0;
  // How many layers have that window. Unset is all.
  std::optional<int> windowed_layers;

  bool operator==(const Transformer&) const = default;
};

}  // namespace podsim
