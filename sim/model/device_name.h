// TensorFlow's device names, full or partial:
//
//   DeviceName name = *DeviceName::Parse("/job:worker/gpu:1");
//   name.ToString();  // "/job:worker/device:GPU:1"
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/status/statusor.h"

namespace podsim {

struct DeviceName {
  std::optional<std::string> job;
  std::optional<int> replica;
  std::optional<int> task;
  std::optional<std::string> type;
  std::optional<int> id;

  // Takes the local form "GPU:1" too.
  static absl::StatusOr<DeviceName> Parse(std::string_view text);
  // The canonical spelling. As in TensorFlow, an id without a type is not printed.
  std::string ToString() const;

  bool IsEmpty() const { return !job && !replica && !task && !type && !id; }
  bool IsFull() const { return job && replica && task && type && id; }
  // Whether `device` has every field that is set here, with the same value.
  bool Matches(const DeviceName& device) const;
  // The job, replica and task alone.
  DeviceName Host() const { return {job, replica, task, {}, {}}; }
  // This name, with the fields that `other` sets replaced.
  DeviceName OverriddenBy(const DeviceName& other) const;

  bool operator==(const DeviceName&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const DeviceName& name) {
    return H::combine(std::move(state), name.job, name.replica, name.task, name.type, name.id);
  }
};

// Unites the fields of both names, and refuses a clash. With `soft`, clashing types drop the type
// and the id, and clashing ids drop the id.
absl::StatusOr<DeviceName> MergeDeviceNames(const DeviceName& a, const DeviceName& b,
                                            bool soft = false);

// Whether the text can be a job or a device type: a letter, then letters, digits or underscores.
bool IsDeviceNameWord(std::string_view text);

// A device as users give it: a name, full or partial, or an id. The default names no field.
class DeviceRef {
 public:
  DeviceRef() = default;
  // NOLINTBEGIN(google-explicit-constructor): "GPU:1" and 3 are both devices.
  DeviceRef(std::string name) : value_(std::move(name)) {}
  DeviceRef(const char* name) : value_(std::string(name)) {}
  DeviceRef(int id) : value_(id) {}
  // NOLINTEND(google-explicit-constructor)

  // Exactly one of the two is not null.
  const std::string* name() const { return std::get_if<std::string>(&value_); }
  const int* id() const { return std::get_if<int>(&value_); }
  bool empty() const { return name() != nullptr && name()->empty(); }
  std::string ToString() const { return name() != nullptr ? *name() : std::to_string(*id()); }

  bool operator==(const DeviceRef&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const DeviceRef& device) {
    return H::combine(std::move(state), device.ToString());
  }

 private:
  std::variant<std::string, int> value_;
};

}  // namespace podsim
