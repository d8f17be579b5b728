#include "podsim/sim/runtime/device.h"

#include <utility>

#include "podsim/sim/base/refusal.h"

namespace podsim {

// NOLINTNEXTLINE(performance-unnecessary-value-param): overriders keep the group.
absl::Status Device::SendAndReceive(MessageGroup /*group*/) {
  return Refusal(Reason::kUnsupported, "this device has no send and receive");
}

absl::Status Device::Send(MessageLaunch launch) {
  return SendAndReceive({.sends = {{launch.range, launch.peer, launch.channel}},
                         .stream = launch.stream,
                         .done = std::move(launch.done),
                         .where = launch.where});
}

absl::Status Device::Receive(MessageLaunch launch) {
  return SendAndReceive({.receives = {{launch.range, launch.peer, launch.channel}},
                         .stream = launch.stream,
                         .done = std::move(launch.done),
                         .where = launch.where});
}

}  // namespace podsim
