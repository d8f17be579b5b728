// A machine: hosts, devices, switches and the links between them.
//
//   Topology pod = Topology::Preset("tpu-v4-32");
//   for (int device : pod.numbered()) std::cout << pod.device(device).name.ToString();
//
// A device's *index* is its position in devices(). Its *id* is what users and XLA call it: ids
// number the accelerators, or the CPUs where there are none.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

#include "podsim/sim/base/quantity.h"
#include "podsim/sim/model/device_name.h"
#include "podsim/sim/model/op_table.h"
#include "podsim/sim/topology/collective_model.h"
#include "podsim/sim/topology/kernel_model.h"

namespace podsim {

// What a device can do. A figure that is not set comes from its type's entry in
// `device_types`, then from the device's kind, and then from the fake that plays it.
struct DeviceFigures {
  // In bytes, as the next two are. No limit if it stays unset.
  std::optional<int64_t> memory;
  // The part of `memory` that programs cannot use.
  std::optional<int64_t> reserved;
  std::optional<int64_t> alignment;
  // The bytes of on-chip memory (a TPU's VMEM) that a program's buffers must fit in. Both cores of
  // a megacore device run the same program, so this is one core's. Unset where it is not published.
  std::optional<int64_t> on_chip_memory;
  // Whether the last two dimensions of a tensor are padded to whole tiles, as on a TPU.
  std::optional<bool> tile_padding;
  // Operations a second on 16-bit floats, and bytes a second.
  std::optional<double> flops;
  std::optional<double> memory_bandwidth;
  std::optional<Duration> launch_overhead;
  // How many copies, and how many ops of all kinds, it runs at once.
  std::optional<int> copy_engines;
  std::optional<int> max_in_flight;
  // The rates of other precisions, where they are not `flops`.
  Shared<PeakRates> peaks;
  // Without one, kernels run at the peak rates.
  Shared<KernelModel> kernels;
  // For f16 kernels, on a device that has no f16 arithmetic of its own.
  Shared<KernelModel> f16_kernels;

  // The peak of the precision, or else of the nearest wider one that has a peak, or else `flops`.
  std::optional<double> PeakOf(Precision precision) const;

  // Sets each unset figure from `other`.
  void FillFrom(const DeviceFigures& other);
  bool operator==(const DeviceFigures&) const = default;
};

struct DeviceSpec {
  // A missing job, replica or task is completed to /job:localhost/replica:0/task:0.
  DeviceName name;
  std::optional<int> id;
  // JAX's device_kind, such as "TPU v4".
  std::string kind;
  // The chip's position: none, or x, y, z and perhaps more.
  std::vector<int> coords;
  int core_on_chip = 0;
  int slice = 0;
  std::string compute_capability;
  DeviceFigures figures;

  const std::string& type() const { return name.type.value(); }
  bool operator==(const DeviceSpec&) const = default;
};

// A route keeps to the fabric (NVLink, ICI) wherever the fabric alone joins its ends.
enum class LinkKind : uint8_t { kFabric, kPcie, kNetwork };

struct Link {
  // Nodes: the devices by index, and after them the switches.
  int from = 0;
  int to = 0;
  // Bytes a second, in each direction.
  double bandwidth = 0;
  Duration latency{0};
  bool one_way = false;
  LinkKind kind = LinkKind::kFabric;

  bool operator==(const Link&) const = default;
};

struct DeviceType {
  // The type whose kernels this one has, besides its own.
  std::string like;
  // The placer prefers the highest. Unless set: GPU 210, CPU 60, others 50.
  std::optional<int> priority;
  DeviceFigures figures;
};

enum class Routing : uint8_t {
  // Fewest links, and among those the widest narrowest link.
  kShortest,
  // Between devices with coords: x, then y, then z, each the shorter way round.
  kDimensionOrder,
};

// The order in which a device runs the calls of one communicator.
enum class Ordering : uint8_t {
  // Async calls overtake each other, as in MPI.
  kFree,
  // One at a time, in the order issued, even if they are async.
  kNccl,
};

// The parts of a topology, to fill in and hand to Topology::Create.
struct TopologySpec {
  std::string name;
  std::vector<DeviceSpec> devices;
  std::vector<std::string> switches;
  // Unset gives the default network.
  std::optional<std::vector<Link>> links;
  Routing routing = Routing::kShortest;
  // Whether each TPU slice is a twisted torus.
  bool twisted = false;
  Ordering ordering = Ordering::kFree;
  std::map<std::string, DeviceType, std::less<>> device_types;
  OpTable ops;
  // Without one, `auto` runs on bare links.
  std::optional<CollectiveModel> collectives;
  // Set by an import whose file does not settle the accelerators' figures: the kinds that fit it,
  // or the one kind that podsim has no figures for. The devices then have the least memory that
  // they could have, and a scenario whose answer depends on the kind is refused.
  std::vector<std::string> possible_kinds;
  // What an import had to guess, a sentence each.
  std::vector<std::string> assumptions;
  // The host that the description was written on, if it says: "/job:worker/replica:0/task:1".
  std::string local_host;
};

// Immutable, and cheap to copy and to share between threads. An index that it is given must be in
// range.
class Topology {
 public:
  struct Host {
    // Such as "/job:worker/replica:0/task:0".
    std::string name;
    std::vector<int> devices;
  };

  // Refuses repeated names or ids, figures that cannot be, and links whose ends are not there.
  static absl::StatusOr<Topology> Create(TopologySpec spec);
  // "gpu-4", "tpu-v5p-4x4x8"... Throws BadInput for an unknown preset or slice.
  static Topology Preset(std::string_view name);
  // Any form that a scenario's "topology" takes, but a path to another format. Throws BadInput.
  static Topology FromJson(std::string_view json);

  // With names completed, ids given, figures filled in and links laid.
  const TopologySpec& spec() const;
  const std::vector<DeviceSpec>& devices() const { return spec().devices; }
  const DeviceSpec& device(int index) const { return devices()[index]; }
  int device_count() const { return static_cast<int>(devices().size()); }
  const std::string& full_name(int index) const;
  // As short as is unambiguous here: "GPU:1" on one host.
  std::string ShortName(int index) const;

  const std::vector<Host>& hosts() const;
  int host_of(int index) const;
  // The index of CPU:0 on the device's host.
  std::optional<int> HostCpuOf(int index) const;

  // The indices of the devices that have an id, in order of id.
  const std::vector<int>& numbered() const;
  // Their ids.
  std::vector<int> ids() const;
  // One more than the highest id.
  int id_limit() const;
  std::optional<int> IndexOfId(int64_t id) const;

  // The indices of the devices that agree with every field that is set, ascending.
  std::vector<int> Match(const DeviceName& pattern) const;
  // An id becomes its device's full name. Refuses an unknown id and a malformed name.
  absl::StatusOr<DeviceName> NameOf(const DeviceRef& device) const;
  // The index of the one device that matches.
  absl::StatusOr<int> Find(const DeviceRef& device) const;
  // The id of that device. Refuses one that has none.
  absl::StatusOr<int> IdOf(const DeviceRef& device) const;

  const std::vector<Link>& links() const { return spec().links.value(); }
  int node_count() const { return device_count() + static_cast<int>(spec().switches.size()); }
  // A device's short name, or a switch's name.
  std::string NodeName(int node) const;

  // The default of a run's "ordering".
  Ordering ordering() const { return spec().ordering; }

  int TypePriority(std::string_view type) const;
  // Whether measurements of this machine stand behind the times of `auto` collectives on it.
  bool IsCalibrated() const;

 private:
  struct Data;
  explicit Topology(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

  std::shared_ptr<const Data> data_;
};

// The type whose devices get a replica's logical cores. It is TPU, unless the topology has no TPU
// system and has other accelerators with coords.
std::string CoreTypeOf(const Topology& topology);

// Any type but CPU, TPU_SYSTEM and XLA_*.
bool IsAccelerator(std::string_view type);

}  // namespace podsim
