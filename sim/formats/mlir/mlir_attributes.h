// The part of MLIR's grammar below ops: words, types, attributes and locations.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/base/support/text_cursor.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {

struct MlirType {
  DType dtype = DType::kUnknown;
  // Unset is an unknown rank, and -1 an unknown size. Of a resource, they describe the variable.
  std::optional<Shape> shape;
  DType held = DType::kUnknown;
  // The executor dialect's control or token, which is no tensor.
  bool is_control = false;
};

// A dictionary is stored as a list of [key, value] lists. This gives its members, and takes a list
// of strings as keys without values.
Attrs MembersOf(const AttrValue* dictionary);

class MlirAttributeParser : protected TextCursor {
 public:
  // `text` starts on that line of the file.
  MlirAttributeParser(std::string_view text, const std::string& file, int line)
      : TextCursor(text, file, line) {}

 protected:
  // A bare word, or a string without its quotes.
  std::string Word();
  MlirType Type();
  AttrValue Attribute();
  Attrs Dictionary(std::string_view close);
  // The name in a loc(...), if one comes next and has a name.
  std::string Location();
  // Looks ahead, since the printer defines most aliases of locations after their uses.
  void ReadLocationAliases();
  // `!name = type` or `#name = attribute`, which must come before their uses.
  void AliasDefinition();

  // As Items, within the limit on nesting.
  template <typename ReadItem>
  void List(std::string_view close, const ReadItem& read_item) {
    ++depth_;
    if (depth_ > limits::kNesting)
      Fail(Cat("it nests deeper than the limit of ", limits::kNesting));
    Items(close, read_item);
    --depth_;
  }

  int depth_ = 0;

 private:
  std::string RestOfString();
  std::optional<Shape> Sizes();
  MlirType ElementType(std::optional<Shape> shape);
  AttrValue AliasOrDialectAttr();
  AttrValue Number();
  AttrValue String(const std::string& text) const;
  void DenseElements(std::vector<std::string>& elements, bool& is_quoted);
  AttrValue Dense();
  AttrValue Elided();
  Bytes HexBytes(std::string_view text, DType dtype, bool is_quoted) const;
  Bytes ScalarBytes(std::string_view text, DType dtype) const;
  AttrValue DialectAttr(const std::string& name);
  AttrValue FunctionType();
  void SkipToClosingAngle();

  std::map<std::string, std::string> location_aliases_;
  std::map<std::string, MlirType> type_aliases_;
  std::map<std::string, AttrValue> attribute_aliases_;
  // In all uses of aliases so far. One that uses another twice doubles it.
  int64_t aliased_values_ = 0;
};

}  // namespace podsim
