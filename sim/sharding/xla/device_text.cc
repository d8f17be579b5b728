#include "podsim/sim/sharding/xla/device_text.h"

#include <climits>

#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/sharding/xla/device_grid.h"

namespace podsim {

int ScanNumber(TextCursor& in) {
  return static_cast<int>(in.Digits("a number from 0 to 2^31", INT_MAX));
}

std::vector<int> ScanNumbers(TextCursor& in) {
  std::vector<int> numbers;
  do {
    numbers.push_back(ScanNumber(in));
  } while (in.Take(","));
  return numbers;
}

Shape ScanList(TextCursor& in, std::string_view open, std::string_view close) {
  in.Expect(open);
  const std::vector<int> numbers = ScanNumbers(in);
  in.Expect(close);
  return Shape(numbers.begin(), numbers.end());
}

std::vector<int> ScanIota(TextCursor& in) {
  const Shape dims = ScanList(in, "[", "]");
  const std::vector<int> axes = CountUp(std::ssize(dims));
  const Shape perm = in.Take("T") ? ScanList(in, "(", ")") : Shape(axes.begin(), axes.end());
  return ValueOrBadInput(IotaDevices(dims, perm));
}

void SkipBlock(TextCursor& in) {
  if (in.Peek() != '{') in.FailExpecting("'{'");
  in.Chunk();
}

}  // namespace podsim
