#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"

#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/model/tensor_literal.h"

namespace podsim {

// A node's attrs, by type. One that is missing or of another type is empty.
class NodeAttrs {
 public:
  NodeAttrs(const Graph& graph, int node) : attrs_(graph.attrs(node)) {}
  explicit NodeAttrs(const Attrs& attrs) : attrs_(attrs) {}

  const AttrValue* Find(std::string_view name) const { return FindAttr(attrs_, name); }
  std::optional<bool> Flag(std::string_view name) const { return Get<bool>(name); }
  std::optional<int64_t> Integer(std::string_view name) const { return Get<int64_t>(name); }
  std::optional<double> Number(std::string_view name) const;
  std::optional<std::string> Text(std::string_view name) const { return Get<std::string>(name); }
  std::optional<DType> Type(std::string_view name) const {
    return ParseDType(Text(name).value_or(""));
  }
  // Nested lists are flattened.
  std::optional<Shape> Integers(std::string_view name) const;
  // A single text is a list of one.
  std::vector<std::string> Texts(std::string_view name) const;
  const TensorLiteral* Literal(std::string_view name) const;
  // From `_output_shapes`. A size may be -1.
  std::optional<Shape> OutputShape(size_t output) const;

 private:
  template <typename T>
  std::optional<T> Get(std::string_view name) const {
    const AttrValue* value = Find(name);
    return value == nullptr || value->get<T>() == nullptr ? std::nullopt
                                                          : std::optional(*value->get<T>());
  }

  absl::Span<const Attrs::value_type> attrs_;
};

template <typename Range>
AttrValue ListAttr(const Range& items) {
  std::vector<AttrValue> list;
  for (const auto& item : items) {
    if constexpr (std::is_integral_v<std::decay_t<decltype(item)>>) {
      list.push_back({static_cast<int64_t>(item)});
    } else {
      list.push_back({item});
    }
  }
  return {std::move(list)};
}

// Replaces the attr, or adds it.
void SetAttr(Attrs& attrs, std::string_view name, AttrValue value);

}  // namespace podsim
