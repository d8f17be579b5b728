// Speaks the backend protocol for a Backend's callbacks.
#pragma once

#include "podsim/sim/scenario/backend.h"
#include "podsim/sim/scenario/validation/respondent.h"

namespace podsim {

class CallbackRespondent final : public Respondent {
 public:
  CallbackRespondent(Backend backend, const DeviceFactory* devices);
  CallbackRespondent(const CallbackRespondent&) = delete;
  CallbackRespondent& operator=(const CallbackRespondent&) = delete;

  absl::StatusOr<std::string> Ask(const std::string& question, size_t most_bytes) override;
  std::string name() const override { return "callbacks"; }
  // Those that have a callback.
  const std::vector<std::string>& steps() const { return steps_; }

 private:
  template <typename Result, typename... Arguments, typename Check>
  void Guard(const char* step, Backend::Callback<Result, Arguments...>& callback, Check check);
  template <typename Callback>
  void Guard(const char* step, Callback& callback);

  Backend backend_;
  const DeviceFactory* devices_;
  std::vector<std::string> steps_;
  bool was_called_ = false;
};

}  // namespace podsim
