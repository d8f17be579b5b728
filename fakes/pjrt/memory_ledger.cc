#include "podsim/fakes/pjrt/memory_ledger.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/text.h"

namespace podsim::pjrt {
namespace {

constexpr size_t kMostListedArrays = 6;

std::optional<int64_t> LimitOf(const DeviceSpec& device, double gpu_fraction) {
  const std::optional<int64_t> memory = device.figures.memory;
  if (!memory) return std::nullopt;
  const int64_t usable = *memory - device.figures.reserved.value_or(0);
  if (device.type() != "GPU") return usable;
  return std::min(usable, SaturatingRound(gpu_fraction * static_cast<double>(*memory)));
}

void AppendList(std::string& message, std::string_view title,
                const std::vector<std::string>& lines) {
  if (!lines.empty()) Append(message, "\n  ", title, "\n    ", Join(lines, "\n    "));
}

}  // namespace

MemoryLedger::MemoryLedger(Topology topology, double gpu_fraction)
    : topology_(std::move(topology)), accounts_(topology_.device_count()) {
  for (const int device : topology_.numbered())
    accounts_[device].stats.limit = LimitOf(topology_.device(device), gpu_fraction);
}

bool MemoryLedger::Fits(int device, int64_t bytes) const {
  const MemoryStats& now = stats(device);
  return SaturatingAdd(now.in_use, bytes) <= now.limit.value_or(kSaturated - 1);
}

absl::Status MemoryLedger::OutOfMemory(int device, int64_t bytes, const std::string& who,
                                       const std::vector<std::string>& own_buffers) const {
  const MemoryStats& now = stats(device);
  const DeviceSpec& spec = topology_.device(device);
  const int id = spec.id.value();
  std::string message =
      Cat("Out of memory on device ", id, ": ", who, " needs ", FormatBytes(bytes),
          ", and arrays already take ", FormatBytes(now.in_use), " of ",
          FormatBytes(now.limit.value_or(kSaturated)), ".");
  if (spec.type() == "GPU")
    Append(message, " That is JAX's pool, which XLA_PYTHON_CLIENT_MEM_FRACTION sets.");
  AppendList(message, "Its largest buffers:", own_buffers);
  AppendList(message, "The largest arrays on the device:", DescribeLargestArrays(device));
  return Refusal(Reason::kOutOfMemory, message, {id});
}

std::vector<std::string> MemoryLedger::DescribeLargestArrays(int device) const {
  struct Total {
    int64_t bytes = 0;
    int64_t count = 0;
  };
  std::map<std::string, Total> totals;
  for (const auto& [array, count] : accounts_[device].arrays) {
    Total& total = totals[Cat(array->type.ToString(), ", ", array->origin)];
    total.bytes += count * array->bytes;
    total.count += count;
  }
  std::vector<std::pair<std::string, Total>> largest(totals.begin(), totals.end());
  std::ranges::stable_sort(largest, std::greater(),
                           [](const auto& entry) { return entry.second.bytes; });
  largest.resize(std::min(largest.size(), kMostListedArrays));
  std::vector<std::string> lines;
  lines.reserve(largest.size());
  for (const auto& [what, total] : largest)
    lines.push_back(Cat(FormatBytes(total.bytes), " in ",
                        total.count > 1 ? Cat(total.count, " of ") : "", what));
  return lines;
}

void MemoryLedger::Borrow(int device, int64_t bytes) {
  MemoryStats& now = accounts_[device].stats;
  now.peak = std::max(now.peak, now.in_use + bytes);
  now.largest_allocation = std::max(now.largest_allocation, bytes);
}

void MemoryLedger::Add(int device, const ArrayFacts& array) {
  Borrow(device, array.bytes);
  Account& account = accounts_[device];
  account.stats.in_use += array.bytes;
  ++account.stats.allocations;
  ++account.arrays[&array];
}

void MemoryLedger::Remove(int device, const ArrayFacts& array) {
  Account& account = accounts_[device];
  const auto entry = account.arrays.find(&array);
  PODSIM_CHECK(entry != account.arrays.end());
  account.stats.in_use -= array.bytes;
  if (--entry->second == 0) account.arrays.erase(entry);
}

}  // namespace podsim::pjrt
