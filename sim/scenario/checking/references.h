// {"$from": "name.key"}, a value from an earlier step's answer or from the topology;
// {"$per_device": value}, a list with the value once for each device that has an id; and
// {"$npy": "path"}, the tensor in one of NumPy's files.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

#include "podsim/sim/base/json/json.h"
#include "podsim/sim/base/json/json_writer.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

bool IsReference(Json value);
// Whether it is one, or has one at any depth.
bool HasReference(Json value);

class References {
 public:
  // Paths start from `folder`.
  References(const Topology& topology, std::string folder)
      : topology_(topology), folder_(std::move(folder)) {}

  // Keeps the answer of a step that has a name. A later step of that name takes its place.
  void Remember(Json step, const std::string& answer);

  // The step with each reference replaced, or null if it has none. Throws BadInput for one that
  // leads nowhere, and refuses one into a step that was refused.
  absl::StatusOr<std::unique_ptr<JsonDocument>> Resolve(Json step);

 private:
  struct Answer {
    std::string text;
    std::unique_ptr<JsonDocument> parsed;
  };

  absl::Status Rewrite(Json value, JsonWriter& out);
  void Copy(Json user, const std::string& text, JsonWriter& out);
  absl::StatusOr<Json> Follow(Json reference);

  const Topology& topology_;
  std::string folder_;
  std::map<std::string, Answer, std::less<>> answers_;
  size_t copied_bytes_ = 0;
};

}  // namespace podsim
