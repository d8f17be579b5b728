#include "podsim/sim/base/quantity.h"

#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/types/span.h"

#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

struct Unit {
  std::string_view name;
  double scale;
};

constexpr auto kPrefixes = std::to_array<Unit>({{"", 1},
                                                {"k", 1e3},
                                                {"m", 1e6},
                                                {"g", 1e9},
                                                {"t", 1e12},
                                                {"p", 1e15},
                                                {"ki", 0x1p10},
                                                {"mi", 0x1p20},
                                                {"gi", 0x1p30},
                                                {"ti", 0x1p40},
                                                {"pi", 0x1p50}});
constexpr auto kTimes = std::to_array<Unit>({{"ps", 1e-3},
                                             {"ns", 1},
                                             {"us", 1e3},
                                             {"\u00b5s", 1e3},
                                             {"\u03bcs", 1e3},
                                             {"ms", 1e6},
                                             {"s", 1e9},
                                             {"min", 60e9},
                                             {"h", 3600e9}});

struct Meaning {
  QuantityKind dimension;
  double scale;
  // Whether it could mean bits or bytes, as "Gb" and "gb/s" could.
  bool is_ambiguous = false;
};

// `prefix` and `rest` are as typed: the case of the "b" tells bits from bytes.
std::optional<Meaning> MeaningAfterPrefix(std::string_view prefix, std::string_view rest,
                                          double scale) {
  const std::string lower = Lower(rest);
  const bool small_b = rest.starts_with('b');
  const bool all_lower = Lower(prefix) == prefix && lower == rest;
  if (lower == "b") return Meaning{QuantityKind::kBytes, scale, small_b && !all_lower};
  if (lower == "byte" || lower == "bytes") return Meaning{QuantityKind::kBytes, scale};
  if (lower == "bit/s" || rest == "bps") return Meaning{QuantityKind::kBandwidth, scale / 8};
  if (lower == "b/s" || lower == "bps") {
    return Meaning{QuantityKind::kBandwidth, small_b ? scale / 8 : scale,
                   all_lower && !prefix.empty()};
  }
  if (lower == "flop/s" || lower == "flops") return Meaning{QuantityKind::kFlopRate, scale};
  return std::nullopt;
}

std::optional<Meaning> MeaningOf(std::string_view unit) {
  for (const Unit& time : kTimes) {
    if (EqualsIgnoringCase(unit, time.name)) return Meaning{QuantityKind::kTime, time.scale};
  }
  for (const Unit& prefix : kPrefixes) {
    const std::string_view typed = unit.substr(0, prefix.name.size());
    if (!EqualsIgnoringCase(typed, prefix.name)) continue;
    if (auto meaning = MeaningAfterPrefix(typed, unit.substr(typed.size()), prefix.scale)) {
      return meaning;
    }
  }
  return std::nullopt;
}

std::string_view Wanted(std::optional<QuantityKind> dimension) {
  if (!dimension) return R"(a quantity such as "16GiB" or "1.5us")";
  switch (*dimension) {
    case QuantityKind::kBytes:
      return R"(a size such as "16GiB" or "512MB")";
    case QuantityKind::kTime:
      return R"(a time such as "1.5us" or "2ms")";
    case QuantityKind::kBandwidth:
      return R"(a bandwidth such as "100GB/s" or "400Gb/s")";
    case QuantityKind::kFlopRate:
      break;
  }
  return R"(a rate such as "312TFLOP/s")";
}

std::string Format(double value, double step, absl::Span<const char* const> units) {
  size_t unit = 0;
  while (value >= step && unit + 1 < units.size()) {
    value /= step;
    ++unit;
  }
  return absl::StrFormat("%.*g %s", value < 1e4 ? 4 : 8, value, units[unit]);
}

}  // namespace

int64_t ToNanoseconds(Duration time) {
  constexpr int64_t kNanosecond = Duration(std::chrono::nanoseconds(1)).count();
  const bool rounds_up = time.count() % kNanosecond >= kNanosecond / 2;
  return (time.count() / kNanosecond) + (rounds_up ? 1 : 0);
}

absl::StatusOr<double> ParseQuantity(std::string_view text, std::optional<QuantityKind> dimension) {
  const auto refuse = [&](std::string_view why) {
    return absl::InvalidArgumentError(Cat(Quoted(text), why, Wanted(dimension)));
  };
  const std::string_view trimmed = Trim(text);
  double number = 0;
  const auto [end, error] =
      std::from_chars(trimmed.data(), trimmed.data() + trimmed.size(), number);
  if (error != std::errc() || !std::isfinite(number)) return refuse(" is not ");
  if (number < 0) return refuse(" is negative; write ");
  const std::string_view unit = Trim(trimmed.substr(end - trimmed.data()));
  if (unit.empty()) return number;
  if (unit.starts_with(',')) return refuse(" has a comma; use a decimal point, in ");
  const std::optional<Meaning> meaning = MeaningOf(unit);
  if (!meaning || (dimension && meaning->dimension != *dimension)) return refuse(" is not ");
  if (meaning->is_ambiguous) return refuse(" could mean bits or bytes; write ");
  if (!std::isfinite(number * meaning->scale)) return refuse(" is too large for ");
  return number * meaning->scale;
}

std::string FormatBytes(int64_t bytes) {
  return Format(static_cast<double>(bytes), 1024, {"B", "KiB", "MiB", "GiB", "TiB", "PiB"});
}

std::string FormatTime(Duration time) {
  return Format(static_cast<double>(time.count()) / 1000, 1000, {"ns", "us", "ms", "s"});
}

std::string FormatBandwidth(double bytes_per_second) {
  return Format(bytes_per_second, 1000, {"B/s", "kB/s", "MB/s", "GB/s", "TB/s", "PB/s"});
}

}  // namespace podsim
