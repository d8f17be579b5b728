#include "podsim/sim/model/graphs/attrs.h"

#include <memory>

namespace podsim {
namespace {

// Flattens nested lists. False unless the value is a list whose leaves are all integers.
bool AppendIntegers(const AttrValue* value, Shape& integers) {
  const auto* list = value == nullptr ? nullptr : value->get<std::vector<AttrValue>>();
  if (list == nullptr) return false;
  for (const AttrValue& item : *list) {
    if (const auto* integer = item.get<int64_t>()) {
      integers.push_back(*integer);
      continue;
    }
    if (!AppendIntegers(&item, integers)) return false;
  }
  return true;
}

}  // namespace

std::optional<double> NodeAttrs::Number(std::string_view name) const {
  const std::optional<int64_t> whole = Integer(name);
  return whole ? static_cast<double>(*whole) : Get<double>(name);
}

std::optional<Shape> NodeAttrs::Integers(std::string_view name) const {
  Shape integers;
  return AppendIntegers(Find(name), integers) ? std::optional(std::move(integers)) : std::nullopt;
}

std::vector<std::string> NodeAttrs::Texts(std::string_view name) const {
  if (const std::optional<std::string> text = Text(name)) return {*text};
  std::vector<std::string> texts;
  for (const AttrValue& item :
       Get<std::vector<AttrValue>>(name).value_or(std::vector<AttrValue>())) {
    if (const auto* text = item.get<std::string>()) texts.push_back(*text);
  }
  return texts;
}

const TensorLiteral* NodeAttrs::Literal(std::string_view name) const {
  return Get<std::shared_ptr<const TensorLiteral>>(name).value_or(nullptr).get();
}

std::optional<Shape> NodeAttrs::OutputShape(size_t output) const {
  const AttrValue* value = Find("_output_shapes");
  const auto* shapes = value == nullptr ? nullptr : value->get<std::vector<AttrValue>>();
  if (shapes == nullptr || output >= shapes->size()) return std::nullopt;
  Shape shape;
  if (!AppendIntegers(&(*shapes)[output], shape)) return std::nullopt;
  return shape;
}

void SetAttr(Attrs& attrs, std::string_view name, AttrValue value) {
  std::erase_if(attrs, [&](const auto& attr) { return attr.first == name; });
  attrs.emplace_back(name, std::move(value));
}

}  // namespace podsim
