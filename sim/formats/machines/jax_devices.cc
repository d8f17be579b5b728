// What jax.devices() and jax.local_devices() print, wherever it stands in a log.

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/machines/gpu_import.h"
#include "podsim/sim/formats/machines/importers.h"
#include "podsim/sim/formats/machines/tpu_import.h"
#include "podsim/sim/formats/support/printout.h"
#include "podsim/sim/topology/hardware/gpu_catalog.h"
#include "podsim/sim/topology/hardware/gpu_host.h"
#include "podsim/sim/topology/machine_options.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {
namespace {

enum class Platform : uint8_t { kTpu, kGpu, kCpu };

// As in TPU_3(process=0,(1,1,0,0)).
constexpr std::string_view kStrOpening = "(process=";
// A multislice device wraps a TpuDevice, and gives the slice after it.
constexpr std::string_view kSliceAfterDevice = ",slice_id=";

// How each spelling starts, in lower case. The last two are str()'s and Pathways'.
constexpr std::array<std::pair<std::string_view, Platform>, 10> kOpenings = {
    {{"tpudevice(", Platform::kTpu},
     {"cudadevice(", Platform::kGpu},
     {"gpudevice(", Platform::kGpu},
     {"rocmdevice(", Platform::kGpu},
     {"cuda(id=", Platform::kGpu},
     {"gpu(id=", Platform::kGpu},
     {"rocm(id=", Platform::kGpu},
     {"cpudevice(", Platform::kCpu},
     {kStrOpening, Platform::kTpu},
     {",tpu_device,", Platform::kTpu}}};
constexpr size_t kLongestDevice = 400;

// The one number, or the list of them, that `text` starts with.
std::vector<int> NumbersAt(std::string_view text) {
  const bool is_list = Consume(text, "(") || Consume(text, "[");
  std::vector<int> numbers;
  while (const std::optional<int64_t> number = ConsumeDigits(text)) {
    if (*number > limits::kDeviceId) return {};
    numbers.push_back(static_cast<int>(*number));
    if (!is_list || !Consume(text, ",")) break;
  }
  return numbers;
}

// The value of the first of `keys` that the device has.
std::vector<int> ValueOf(std::string_view device, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    for (const char* before : {"(", ","}) {
      const size_t at = device.find(Cat(before, key, "="));
      if (at != std::string_view::npos) return NumbersAt(device.substr(at + key.size() + 2));
    }
  }
  return {};
}

int FirstOr(const std::vector<int>& numbers, int otherwise) {
  return numbers.empty() ? otherwise : numbers[0];
}

class DeviceScanner {
 public:
  // Terminals and notebooks wrap long lines anywhere, so blanks count for nothing.
  explicit DeviceScanner(const Printout& printout) : printout_(printout) {
    for (const char c : Lower(printout.text())) {
      if (c == '\n') line_ends_.push_back(text_.size());
      if (!absl::ascii_isspace(c)) text_ += c;
    }
  }

  bool Has(std::string_view opening) const { return text_.find(opening) != std::string::npos; }

  // By slice and id. A host of -1 is not given.
  std::map<std::pair<int, int>, ListedTpu> Find(Platform platform) const {
    std::map<std::pair<int, int>, ListedTpu> devices;
    for (const auto& [opening, its_platform] : kOpenings) {
      if (its_platform != platform) continue;
      for (size_t at = text_.find(opening); at != std::string::npos;
           at = text_.find(opening, at + 1)) {
        const std::optional<ListedTpu> device = ReadAt(at, opening, platform);
        if (!device) continue;
        const auto [entry, is_new] = devices.try_emplace({device->slice, device->id}, *device);
        if (!is_new && entry->second != *device) {
          Fail(at, Cat("the device with id ", device->id,
                       " is listed before with another host or place; the file may mix several "
                       "machines"));
        }
      }
    }
    return devices;
  }

 private:
  [[noreturn]] void Fail(size_t at, const std::string& problem) const {
    const auto lines_before = std::ranges::upper_bound(line_ends_, at) - line_ends_.begin();
    printout_.Fail(1 + static_cast<int>(lines_before), problem);
  }

  // From `at` to the parenthesis that closes the device.
  std::string_view Extent(size_t at, bool is_open) const {
    int depth = is_open ? 1 : 0;
    for (size_t end = at; end < std::min(text_.size(), at + kLongestDevice); ++end) {
      if (text_[end] == '(') ++depth;
      if (text_[end] != ')') continue;
      --depth;
      if (depth == 0) return std::string_view(text_).substr(at, end - at);
    }
    Fail(at, "a device here has no closing parenthesis; the printout may be cut off");
  }

  // What is left of a list may look whole, as the first four chips of any slice do. So a dotted
  // gap beside a device is refused, and so is a text that ends where a device belongs.
  void RequireUncut(size_t start, size_t end) const {
    const std::string_view before = std::string_view(text_).substr(0, start);
    std::string_view after = std::string_view(text_).substr(end);
    if (Consume(after, kSliceAfterDevice)) {
      ConsumeDigits(after);
      Consume(after, ")");
    }
    bool is_cut = after == ",";
    for (const std::string_view dots : {"...", "\u2026"}) {
      is_cut |= before.ends_with(Cat("[", dots, ",")) || after.starts_with(Cat(",", dots)) ||
                after.starts_with(Cat(dots, "]"));
    }
    if (!is_cut) return;
    Fail(end - 1,
         "the list of devices is cut short here, so it does not show the whole machine. Print "
         "all of jax.devices().");
  }

  // Gives a TPU its slice, chip and core. `after` is the text that follows the device.
  void ReadPlace(size_t at, std::string_view device, std::string_view after, ListedTpu& tpu) const {
    const int wrapper_slice = Consume(after, kSliceAfterDevice) ? FirstOr(NumbersAt(after), 0) : 0;
    tpu.slice = FirstOr(ValueOf(device, {"slice_index", "slice"}), wrapper_slice);
    // str() gives x, y, z and the core, with no key.
    std::vector<int> coords =
        device.starts_with(kStrOpening)
            ? NumbersAt(device.substr(std::min(device.size(), device.find('(', 1))))
            : ValueOf(device, {"coords"});
    if (coords.size() < 2 || coords.size() > 4 || tpu.host < 0) {
      Fail(at, Cat("the TPU with id ", tpu.id, " lacks its ",
                   tpu.host < 0 ? "process_index" : "coords"));
    }
    tpu.core = FirstOr(ValueOf(device, {"core_on_chip"}), coords.size() == 4 ? coords[3] : 0);
    coords.resize(tpu.chip.size());
    std::ranges::copy(coords, tpu.chip.begin());
  }

  std::optional<ListedTpu> ReadAt(size_t at, std::string_view opening, Platform platform) const {
    const std::string_view all = text_;
    const bool id_is_before = !absl::ascii_isalpha(opening[0]);
    const size_t digits = all.substr(0, at).find_last_not_of("0123456789") + 1;
    if (opening == kStrOpening && !all.substr(0, digits).ends_with("tpu_")) return std::nullopt;
    const std::string_view device = Extent(at, /*is_open=*/opening.starts_with(','));
    const size_t end = at + device.size() + 1;
    RequireUncut(at, end);
    const std::vector<int> id =
        id_is_before ? NumbersAt(all.substr(digits)) : ValueOf(device, {"id"});
    if (id.empty()) Fail(at, "a device here has no id");
    const std::vector<int> host =
        ValueOf(device, {"process_index", "host_id", "process", "vtask", "task"});
    ListedTpu listed{.id = id[0], .host = FirstOr(host, -1)};
    if (platform == Platform::kTpu) ReadPlace(at, device, all.substr(end), listed);
    return listed;
  }

  const Printout& printout_;
  std::string text_;
  std::vector<size_t> line_ends_;
};

using Listing = std::map<std::pair<int, int>, ListedTpu>;

// Some runtimes number hosts and ids within each slice. Here they go on from one to the next.
void ContinueAcrossSlices(std::vector<ListedTpu>& tpus, int ListedTpu::* number) {
  // By slice and old number.
  std::map<std::pair<int, int>, int> numbers;
  std::set<int> old_numbers;
  for (const ListedTpu& tpu : tpus) {
    numbers.try_emplace({tpu.slice, tpu.*number});
    old_numbers.insert(tpu.*number);
  }
  const bool restarts_in_each_slice = old_numbers.size() < numbers.size();
  if (!restarts_in_each_slice) return;
  int next = 0;
  for (auto& [place, fresh] : numbers) {
    fresh = next;
    ++next;
  }
  for (ListedTpu& tpu : tpus) tpu.*number = numbers[{tpu.slice, tpu.*number}];
}

// Returns how many hosts there are.
int RequireEveryHost(const std::set<int>& hosts, const Printout& printout) {
  const int last = *hosts.rbegin();
  const bool has_no_gaps = last + 1 == std::ssize(hosts);
  if (has_no_gaps || last < 0) return static_cast<int>(hosts.size());
  printout.Fail(0,
                Cat("the file lists devices only of process ", Ranges({hosts.begin(), hosts.end()}),
                    ". Print jax.devices(), or jax.local_devices() on every host."));
}

// A slice's ids have no gaps. One host of a wider slice has some, though its coords fill a box.
void RequireEveryId(const Listing& listing, const Printout& printout) {
  std::map<int, std::vector<int>> slices;
  for (const auto& [place, tpu] : listing) slices[tpu.slice].push_back(tpu.id);
  for (const auto& [slice, ids] : slices) {
    if (ids.back() - ids.front() + 1 == std::ssize(ids)) continue;
    printout.Fail(0,
                  Cat("the ids ", Ranges(ids), " have gaps, so these TPUs are only a part of ",
                      "their slice. Print jax.devices(), or jax.local_devices() on every host."));
  }
}

TopologySpec ImportTpus(const Listing& listing, Printout& printout) {
  printout.TakesOnly({"tpu"}, "a list of JAX's TPU devices");
  std::vector<ListedTpu> tpus;
  for (const auto& [place, tpu] : listing) tpus.push_back(tpu);
  ContinueAcrossSlices(tpus, &ListedTpu::host);
  ContinueAcrossSlices(tpus, &ListedTpu::id);
  std::sort(tpus.begin(), tpus.end(), [](const ListedTpu& a, const ListedTpu& b) {
    return std::tie(a.host, a.id) < std::tie(b.host, b.id);
  });
  std::set<int> hosts;
  for (const ListedTpu& tpu : tpus) hosts.insert(tpu.host);
  RequireEveryHost(hosts, printout);
  TopologySpec spec = SlicesOf(tpus, /*may_split_megacore=*/false, printout);
  RequireEveryId(listing, printout);
  return spec;
}

TopologySpec ImportGpus(const Listing& listing, bool is_amd, Printout& printout) {
  printout.TakesOnly(GpuHostOptions({"nvswitch"}), "a list of JAX's GPU devices");
  const int count = static_cast<int>(listing.size());
  if (listing.rbegin()->second.id + 1 != count)
    printout.Fail(0, Cat("the ids go up to ", listing.rbegin()->second.id, ", but only ", count,
                         " GPUs are listed. Print jax.devices()."));
  std::set<int> hosts;
  for (const auto& [place, gpu] : listing) hosts.insert(gpu.host);
  const GpuModel* gpu = ChooseGpu(
      printout,
      {.is_amd = is_amd, .is_on_nvswitch = !is_amd && printout.options().nvswitch == true});
  PODSIM_CHECK(gpu != nullptr);
  constexpr int kUsualGpusOnHost = 8;
  const int usual_on_host = MachineOf(gpu) == nullptr ? kUsualGpusOnHost : MachineOf(gpu)->gpus;
  MachineOptions options = printout.options();
  if (!options.hosts && *hosts.rbegin() >= 0) options.hosts = RequireEveryHost(hosts, printout);
  if (!options.hosts) {
    options.hosts = count % usual_on_host == 0 ? count / usual_on_host : 1;
    printout.Assume(Cat("The GPUs are taken to be on ", Counted(*options.hosts, "host"),
                        ". Set 'hosts' to change that."));
  }
  if (count % *options.hosts != 0)
    printout.Fail(0, Cat(count, " GPUs do not divide among ", *options.hosts, " hosts"));

  GpuHost host(std::vector(count / *options.hosts, DeviceOfChosenGpu(*gpu, printout)));
  const int socket = host.AddSocket();
  for (int i = 0; i < host.gpu_count(); ++i) host.AddPcie(GpuHost::Gpu(i), socket, gpu->pcie);
  LayUnlistedFabric(*gpu, printout, host);
  return ClusterOf({host}, gpu, options, printout);
}

}  // namespace

std::optional<TopologySpec> ImportJaxDevices(Printout& printout) {
  const DeviceScanner scanner(printout);
  if (const Listing tpus = scanner.Find(Platform::kTpu); !tpus.empty())
    return ImportTpus(tpus, printout);
  if (const Listing gpus = scanner.Find(Platform::kGpu); !gpus.empty())
    return ImportGpus(gpus, scanner.Has("rocmdevice(") || scanner.Has("rocm(id="), printout);
  const Listing cpus = scanner.Find(Platform::kCpu);
  if (cpus.empty()) return std::nullopt;
  printout.TakesOnly({}, "a list of JAX's CPU devices");
  // JAX numbers the CPU devices of process p from p * 2^17.
  constexpr int kIdsOfProcess = 1 << 17;
  TopologySpec spec;
  for (const auto& [place, cpu] : cpus)
    spec.devices.push_back(
        {.name = {"worker", 0, cpu.id / kIdsOfProcess, "CPU", cpu.id % kIdsOfProcess}});
  return spec;
}

}  // namespace podsim
