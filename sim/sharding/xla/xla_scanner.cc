#include "podsim/sim/sharding/xla/xla_scanner.h"

#include <algorithm>
#include <climits>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/model/arrays/indexing.h"

namespace podsim {

absl::Status CheckDeviceGrid(const Shape& grid) {
  if (grid.size() > size_t{2} * limits::kRank) {
    return absl::InvalidArgumentError(Cat("has more axes than the limit of ", 2 * limits::kRank));
  }
  if (std::any_of(grid.begin(), grid.end(), [](int64_t size) { return size < 1; })) {
    return absl::InvalidArgumentError(Cat(Bracketed(grid), " has a size below 1"));
  }
  if (Product(grid) <= limits::kDevices) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Cat(Bracketed(grid), " holds more devices than the limit of ", limits::kDevices));
}

absl::StatusOr<std::vector<int>> IotaDevices(const Shape& dims, const Shape& perm) {
  PODSIM_RETURN_IF_ERROR(CheckDeviceGrid(dims));
  const std::vector<int> axes = CountUp(std::ssize(dims));
  if (!std::is_permutation(perm.begin(), perm.end(), axes.begin(), axes.end())) {
    return absl::InvalidArgumentError(Cat("the transposition ", Bracketed(perm),
                                          " must name each axis of ", Bracketed(dims), " once"));
  }
  return Transposed(CountUp(Product(dims)), dims, perm);
}

bool XlaScanner::Take(std::string_view token) {
  rest_ = Trim(rest_);
  return Consume(rest_, token);
}

absl::Status XlaScanner::Expect(std::string_view token) {
  return Take(token) ? absl::OkStatus() : Unexpected(Quoted(token));
}

absl::Status XlaScanner::ExpectEnd() {
  return Trim(rest_).empty() ? absl::OkStatus() : Unexpected("the end");
}

absl::Status XlaScanner::Unexpected(std::string_view wanted) const {
  const std::string_view rest = Trim(rest_);
  return absl::InvalidArgumentError(
      Cat("expected ", wanted, " at ", rest.empty() ? "the end" : Quoted(Shortened(rest, 24))));
}

absl::StatusOr<int> XlaScanner::Number() {
  std::string_view after = Trim(rest_);
  const std::optional<int64_t> number = ConsumeDigits(after);
  if (!number || *number > INT_MAX) return Unexpected("a number from 0 to 2^31");
  rest_ = after;
  return static_cast<int>(*number);
}

absl::StatusOr<Shape> XlaScanner::Numbers() {
  Shape numbers;
  do {
    PODSIM_ASSIGN_OR_RETURN(numbers.emplace_back(), Number());
  } while (Take(","));
  return numbers;
}

absl::StatusOr<Shape> XlaScanner::List(std::string_view open, std::string_view close) {
  PODSIM_RETURN_IF_ERROR(Expect(open));
  PODSIM_ASSIGN_OR_RETURN(Shape numbers, Numbers());
  PODSIM_RETURN_IF_ERROR(Expect(close));
  return numbers;
}

absl::StatusOr<std::vector<int>> XlaScanner::Iota() {
  PODSIM_ASSIGN_OR_RETURN(const Shape dims, List("[", "]"));
  const std::vector<int> axes = CountUp(std::ssize(dims));
  Shape perm(axes.begin(), axes.end());
  if (Take("T")) {
    PODSIM_ASSIGN_OR_RETURN(perm, List("(", ")"));
  }
  return IotaDevices(dims, perm);
}

absl::Status XlaScanner::SkipBlock() {
  PODSIM_RETURN_IF_ERROR(Expect("{"));
  bool in_string = false;
  int depth = 1;
  for (size_t i = 0; i < rest_.size(); ++i) {
    const char c = rest_[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == '{') ++depth;
    if (c == '}' && --depth == 0) {
      rest_.remove_prefix(i + 1);
      return absl::OkStatus();
    }
  }
  rest_ = {};
  return Unexpected("'}'");
}

absl::StatusOr<std::string> XlaScanner::Name() {
  rest_ = Trim(rest_);
  const bool is_quoted = rest_.starts_with('"') || rest_.starts_with('\'');
  const size_t end =
      is_quoted ? rest_.find(rest_[0], 1) : rest_.find_first_of(" \t\r\n,=:<>[]{}()");
  if (end == 0 || end == std::string_view::npos) return Unexpected("a name");
  const size_t quote = is_quoted ? 1 : 0;
  std::string name(rest_.substr(quote, end - quote));
  rest_.remove_prefix(end + quote);
  return name;
}

}  // namespace podsim
