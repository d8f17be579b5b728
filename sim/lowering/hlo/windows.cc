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
Shape OrderOf(std::string_view text, std::string_view before, std::string_view after) {
  std::string labels(before);
  for (char digit = '0'; labels.size() + after.size() < text.size(); ++digit) labels += digit;
  Shape order;
  for (const char label : Cat(labels, after)) {
    Need(text.find(label) != std::string_view::npos, "the labels ", Quoted(text), " lack '",
         std::string(1, label), "'");
    order.push_back(static_cast<int64_t>(text.find(label)));
  }
  return order;
}

}  // namespace

Window ReadWindow(const HloAttributes& attributes, const HloInstruction& op) {
  Window window;
  if (!op.Find("window")) return window;
  using W = WindowDimension;
  constexpr auto kFields =
      std::to_array<std::pair<std::string_view, int64_t W::*>>({{"size", &W::size},
                                                                {"stride", &W::stride},
                                                                {"pad", &W::low},
                                                                {"lhs_dilate", &W::input_dilation},
                                                                {"rhs_dilate", &W::window_dilation},
                                                                {"rhs_reversal", &W::reversal}});
  HloScanner scanner = attributes.Scan("window");
  for (scanner.Expect("{"); !scanner.Take("}");) {
    const std::string_view key = scanner.Word();
    const auto* field = std::find_if(kFields.begin(), kFields.end(),
                                     [&](const auto& row) { return row.first == key; });
    Need(field != kFields.end(), "a window has no ", Quoted(key));
    scanner.Expect("=");
    const std::vector<Shape> dimensions = ScanByDimension(scanner);
    Need(window.empty() || window.size() == dimensions.size(),
         "the parts of its window differ in rank");
    window.resize(dimensions.size());
    for (size_t i = 0; i < window.size(); ++i) {
      window[i].*field->second = dimensions[i].front();
      if (key == "pad") window[i].high = dimensions[i].back();
    }
  }
  return window;
}

ConvolutionSpec ReadConvolution(const HloAttributes& attributes, const HloInstruction& op) {
  const std::string_view labels = attributes.Text("dim_labels");
  const size_t joint = labels.find('_');
  const size_t arrow = labels.find("->");
  Need(joint < arrow && arrow != std::string_view::npos && labels.size() < 64,
       "its dim_labels are not like b01f_01io->b01f");
  return {OrderOf(labels.substr(0, joint), "b", "f"),
          OrderOf(labels.substr(joint + 1, arrow - joint - 1), "", "io"),
          OrderOf(labels.substr(arrow + 2), "b", "f"),
          ReadWindow(attributes, op),
          attributes.Integer("feature_group_count", 1),
          attributes.Integer("batch_group_count", 1)};
}

}  // namespace podsim
