#include "podsim/sim/model/device_name.h"

#include <climits>

#include "absl/strings/ascii.h"

#include "podsim/sim/base/support/check.h"

namespace podsim {
namespace {

bool ConsumeField(std::string_view& text, std::optional<std::string>& word) {
  if (text.empty() || !absl::ascii_isalpha(text[0])) return false;
  size_t length = 1;
  while (length < text.size() && (absl::ascii_isalnum(text[length]) || text[length] == '_')) {
    ++length;
  }
  word = text.substr(0, length);
  text.remove_prefix(length);
  return true;
}

bool ConsumeField(std::string_view& text, std::optional<int>& number) {
  const std::optional<int64_t> digits = ConsumeDigits(text);
  if (!digits || *digits > INT_MAX) return false;
  number = static_cast<int>(*digits);
  return true;
}

template <typename T>
bool ConsumeFieldOrStar(std::string_view& text, std::optional<T>& field) {
  field.reset();
  return Consume(text, "*") || ConsumeField(text, field);
}

bool ConsumePart(std::string_view& text, DeviceName& name) {
  if (Consume(text, "/job:")) return ConsumeFieldOrStar(text, name.job);
  if (Consume(text, "/replica:")) return ConsumeFieldOrStar(text, name.replica);
  if (Consume(text, "/task:")) return ConsumeFieldOrStar(text, name.task);
  if (Consume(text, "/device:")) {
    name.id.reset();
    return ConsumeFieldOrStar(text, name.type) &&
           (!Consume(text, ":") || ConsumeFieldOrStar(text, name.id));
  }
  if (Consume(text, "/cpu:") || Consume(text, "/CPU:")) {
    name.type = "CPU";
  } else if (Consume(text, "/gpu:") || Consume(text, "/GPU:")) {
    name.type = "GPU";
  } else {
    return false;
  }
  return ConsumeFieldOrStar(text, name.id);
}

template <typename T>
bool Clash(const std::optional<T>& a, const std::optional<T>& b) {
  return a && b && *a != *b;
}

}  // namespace

absl::StatusOr<DeviceName> DeviceName::Parse(std::string_view text) {
  DeviceName name;
  std::string_view rest = text;
  if (text.empty() || text == "/") return name;
  if (text[0] != '/') {
    if (ConsumeField(rest, name.type) && Consume(rest, ":") && ConsumeField(rest, name.id) &&
        rest.empty()) {
      return name;
    }
    return Refuse(Reason::kMalformedDeviceName, Quoted(text),
                  " is not a device name: it must be TYPE:N, such as GPU:0, or start with '/'");
  }
  while (!rest.empty()) {
    const std::string_view part = rest;
    if (!ConsumePart(rest, name)) {
      return Refuse(Reason::kMalformedDeviceName, Quoted(text),
                    " is not a device name: ", Quoted(part.substr(0, part.find('/', 1))),
                    " is none of /job:NAME, /replica:N, /task:N and /device:TYPE:N");
    }
  }
  return name;
}

std::string DeviceName::ToString() const {
  if (job && replica && task && type && id)
    return Cat("/job:", *job, "/replica:", *replica, "/task:", *task, "/device:", *type, ":", *id);
  std::string text;
  if (job) Append(text, "/job:", *job);
  if (replica) Append(text, "/replica:", *replica);
  if (task) Append(text, "/task:", *task);
  if (type) Append(text, "/device:", *type, ":", id ? Cat(*id) : "*");
  return text;
}

bool DeviceName::Matches(const DeviceName& device) const {
  return (!task || task == device.task) && (!id || id == device.id) &&
         (!replica || replica == device.replica) && (!type || type == device.type) &&
         (!job || job == device.job);
}

DeviceName DeviceName::OverriddenBy(const DeviceName& other) const {
  return {other.job ? other.job : job, other.replica ? other.replica : replica,
          other.task ? other.task : task, other.type ? other.type : type, other.id ? other.id : id};
}

absl::StatusOr<DeviceName> MergeDeviceNames(const DeviceName& a, const DeviceName& b, bool soft) {
  const auto refuse = [&](std::string_view fields) {
    return Refuse(Reason::kConflictingDeviceNames, Quoted(a.ToString()), " and ",
                  Quoted(b.ToString()), " name different ", fields);
  };
  if (Clash(a.job, b.job)) return refuse("jobs");
  if (Clash(a.replica, b.replica)) return refuse("replicas");
  if (Clash(a.task, b.task)) return refuse("tasks");
  DeviceName merged = a.OverriddenBy(b);
  if (Clash(a.type, b.type)) {
    if (!soft) return refuse("device types");
    merged.type.reset();
    merged.id.reset();
  } else if (Clash(a.id, b.id)) {
    if (!soft) return refuse("device ids");
    merged.id.reset();
  }
  return merged;
}

bool IsDeviceNameWord(std::string_view text) {
  std::optional<std::string> word;
  return ConsumeField(text, word) && text.empty();
}

}  // namespace podsim
