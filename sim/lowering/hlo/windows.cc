#include "podsim/sim/lowering/hlo/windows.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

// The position of each label among `text`: first, the digits in order, and last.
Shape OrderOf(const NodeReader& op, std::string_view text, std::string_view before,
              std::string_view after) {
  std::string labels(before);
  for (char digit = '0'; labels.size() + after.size() < text.size(); ++digit) labels += digit;
  Shape order;
  for (const char label : Cat(labels, after)) {
    op.Expect(text.find(label) != std::string_view::npos, "the labels ", Quoted(text), " lack '",
              std::string(1, label), "'");
    order.push_back(static_cast<int64_t>(text.find(label)));
  }
  return order;
}

}  // namespace

Window ReadWindow(const NodeReader& op) {
  Window window;
  if (!op.node.hlo->Find("window")) return window;
  using W = WindowDimension;
  constexpr auto kFields =
      std::to_array<std::pair<std::string_view, int64_t W::*>>({{"size", &W::size},
                                                                {"stride", &W::stride},
                                                                {"pad", &W::low},
                                                                {"lhs_dilate", &W::input_dilation},
                                                                {"rhs_dilate", &W::window_dilation},
                                                                {"rhs_reversal", &W::reversal}});
  HloScanner scanner = op.Scan("window");
  for (scanner.Expect("{"); !scanner.Take("}");) {
    const std::string_view key = scanner.Word();
    const auto* field = std::find_if(kFields.begin(), kFields.end(),
                                     [&](const auto& row) { return row.first == key; });
    op.Expect(field != kFields.end(), "a window has no ", Quoted(key));
    scanner.Expect("=");
    const std::vector<Shape> dimensions = ScanByDimension(scanner);
    op.Expect(window.empty() || window.size() == dimensions.size(),
              "the parts of its window differ in rank");
    window.resize(dimensions.size());
    for (size_t i = 0; i < window.size(); ++i) {
      window[i].*field->second = dimensions[i].front();
      if (key == "pad") window[i].high = dimensions[i].back();
    }
  }
  return window;
}

ConvolutionSpec ReadConvolution(const NodeReader& op) {
  const std::string_view labels = op.Text("dim_labels");
  const size_t joint = labels.find('_');
  const size_t arrow = labels.find("->");
  constexpr size_t kLongestLabels = 63;
  const bool has_three_parts = joint < arrow && arrow != std::string_view::npos;
  op.Expect(has_three_parts && labels.size() <= kLongestLabels,
            "its dim_labels are not like b01f_01io->b01f");
  return {OrderOf(op, labels.substr(0, joint), "b", "f"),
          OrderOf(op, labels.substr(joint + 1, arrow - joint - 1), "", "io"),
          OrderOf(op, labels.substr(arrow + 2), "b", "f"),
          ReadWindow(op),
          op.Integer("feature_group_count", 1),
          op.Integer("batch_group_count", 1)};
}

}  // namespace podsim
