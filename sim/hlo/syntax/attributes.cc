#include "podsim/sim/hlo/syntax/attributes.h"

#include <set>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_replace.h"

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/model/arrays/element_types.h"
#include "podsim/sim/model/dtype.h"

namespace podsim {

std::string_view HloAttributes::Text(std::string_view key) const {
  const std::optional<std::string_view> text = op_.Find(key);
  if (!text) Fail(Cat("it has no ", key));
  return *text;
}

int64_t HloAttributes::Integer(std::string_view key, std::optional<int64_t> otherwise) const {
  return otherwise && !op_.Find(key) ? *otherwise : Scan(key).Integer();
}

Shape HloAttributes::Integers(std::string_view key) const {
  if (!op_.Find(key)) return {};
  HloScanner scanner = Scan(key);
  scanner.Expect("{");
  return scanner.IntegersUntil("}");
}

int64_t HloAttributes::Dimension() const {
  const Shape dimensions = Integers("dimensions");
  if (dimensions.size() != 1) Fail("it needs one of dimensions");
  return dimensions[0];
}

std::vector<const HloComputation*> HloAttributes::Computations(std::string_view key) const {
  HloScanner scanner = Scan(key);
  scanner.Take("{");
  std::vector<const HloComputation*> computations;
  do {
    const std::string_view name = scanner.Word();
    const auto found = module_.positions.find(ToAbsl(name));
    if (found == module_.positions.end()) Fail(Cat("no computation is named ", Quoted(name)));
    computations.push_back(&module_.computations[found->second]);
  } while (scanner.Take(","));
  return computations;
}

const HloComputation& HloAttributes::Computation(std::string_view key) const {
  return *Computations(key).front();
}

DeviceGroups HloAttributes::ParseGroups(std::string_view text) const {
  absl::StatusOr<DeviceGroups> groups = ParseDeviceGroups(text);
  if (!groups.ok()) Fail(ToStd(groups.status().message()));
  return *std::move(groups);
}

DeviceGroups HloAttributes::Groups() const {
  const std::string_view text = op_.Find("replica_groups").value_or("{}");
  return text == "{{}}" ? DeviceGroups() : ParseGroups(text);
}

std::optional<DeviceGroups> HloAttributes::Pairs() const {
  std::optional<std::string_view> text = op_.Find("source_target_pairs");
  if (!text)
    text = TextAfter(op_.Find("frontend_attributes").value_or(""),
                     "_xla_send_recv_source_target_pairs");
  if (!text) return std::nullopt;
  DeviceGroups pairs = ParseGroups(Unquoted(HloScanner(*text, module_.file, op_.line).Chunk()));
  std::set<int> sources;
  std::set<int> targets;
  for (const std::vector<int>& pair : pairs) {
    if (pair.size() != 2) Fail("a pair needs a source and a target");
    const bool is_new_source = sources.insert(pair[0]).second;
    const bool is_new_target = targets.insert(pair[1]).second;
    if (!is_new_source || !is_new_target) Fail("a source or a target is in two pairs");
  }
  return pairs;
}

std::optional<Tensor> HloAttributes::Literal() const {
  const HloArray& array = op_.type.array;
  if (op_.type.is_tuple || !HasValues(array.dtype) ||
      op_.literal.find("...") != std::string_view::npos)
    return std::nullopt;
  Bytes bytes;
  // A complex number has its two parts in brackets.
  const std::string parts = IsComplex(array.dtype)
                                ? absl::StrReplaceAll(ToAbsl(op_.literal), {{"(", "{"}, {")", "}"}})
                                : "";
  HloScanner scanner(parts.empty() ? op_.literal : parts, module_.file, op_.line);
  VisitElementType(array.dtype, [&]<typename T>(T) {
    int64_t count = 0;
    while (!scanner.AtEnd()) {
      if (scanner.Take("{") || scanner.Take("}") || scanner.Take(",")) continue;
      const std::string_view text = scanner.Chunk();
      const std::optional<T> value = ParseElement<T>(text);
      if (!value) Fail(Cat(Quoted(text), " is no ", array.element));
      bytes.resize(bytes.size() + sizeof(T));
      StoreElement(bytes.data(), count, *value);
      ++count;
    }
  });
  absl::StatusOr<Tensor> tensor =
      Tensor::FromBytes(array.dtype, array.dimensions, std::move(bytes));
  if (!tensor.ok()) Fail(ToStd(tensor.status().message()));
  return *std::move(tensor);
}

std::vector<Shape> ScanByDimension(HloScanner& scanner) {
  std::vector<Shape> dimensions;
  do {
    Shape& numbers = dimensions.emplace_back();
    do {
      numbers.push_back(scanner.Integer());
    } while (scanner.Take("_"));
  } while (scanner.Take("x"));
  return dimensions;
}

}  // namespace podsim
