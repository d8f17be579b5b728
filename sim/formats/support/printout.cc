#include "podsim/sim/formats/support/printout.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

#include "podsim/sim/base/support/text.h"
#include "podsim/sim/topology/hardware/possible_kinds.h"
#include "podsim/sim/topology/topology.h"

namespace podsim {

std::string PlainText(std::string_view text) {
  text = WithoutByteOrderMark(text);
  // nvidia-smi underlines its heading, and a paste often keeps the codes but for their first byte.
  const std::string lines = absl::StrReplaceAll(ToAbsl(text), {{"\r\n", "\n"},
                                                               {"\r", "\n"},
                                                               {"\xc2\xa0", " "},
                                                               {"^[[4m", " "},
                                                               {"^[[0m", " "},
                                                               {"\xef\xbf\xbd[4m", " "},
                                                               {"\xef\xbf\xbd[0m", " "},
                                                               {"\x1b[4m", " "},
                                                               {"\x1b[0m", " "},
                                                               {"[4m", " "},
                                                               {"[0m", " "}});
  std::string plain;
  // Any other escape code runs through its numbers to one letter.
  for (size_t at = 0; at < lines.size(); ++at) {
    const bool opens_escape_code = lines.compare(at, 2, "\x1b[") == 0;
    if (opens_escape_code) {
      at = std::min(lines.size(), lines.find_first_not_of("0123456789;?", at + 2));
    } else {
      plain += lines[at];
    }
  }
  return plain;
}

std::vector<std::string_view> Words(std::string_view line) {
  std::vector<std::string_view> words;
  for (const absl::string_view word :
       absl::StrSplit(ToAbsl(line), absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
    words.push_back(ToStd(word));
  }
  return words;
}

int Printout::LineAt(size_t offset) const {
  const std::string_view before = std::string_view(text_).substr(0, offset);
  return 1 + static_cast<int>(std::count(before.begin(), before.end(), '\n'));
}

void Printout::TakesOnly(const std::vector<std::string_view>& options,
                         std::string_view kind) const {
  const auto check = [&](std::string_view key, const auto& option) {
    if (!option || std::count(options.begin(), options.end(), key) > 0) return;
    Fail(0, Cat("this is ", kind, ", which takes no option ", Quoted(key),
                options.empty() ? "" : Cat(", only ", Join(options))));
  };
  check("gpu", options_.gpu);
  check("tpu", options_.tpu);
  check("hosts", options_.hosts);
  check("network", options_.network);
  check("oversubscription", options_.oversubscription);
  check("hosts_per_leaf", options_.hosts_per_leaf);
  check("nic_bandwidth", options_.nic_bandwidth);
  check("nvswitch", options_.nvswitch);
  check("gpus_per_task", options_.gpus_per_task);
}

void Printout::Assume(const std::string& sentence) {
  if (std::count(assumptions_.begin(), assumptions_.end(), sentence) == 0)
    assumptions_.push_back(sentence);
}

void Printout::LeaveOpen(std::vector<std::string> possible_kinds, std::string_view stand_in) {
  possible_kinds_ = std::move(possible_kinds);
  Assume(Cat(AskForKind(possible_kinds_), " Until then the links have the rates of ", stand_in,
             ", and what depends on the memory or the speed of a device is refused."));
}

TopologySpec Printout::Finish(TopologySpec spec) const {
  spec.name = std::filesystem::path(file_).stem().string();
  spec.assumptions = assumptions_;
  spec.possible_kinds = possible_kinds_;
  return spec;
}

}  // namespace podsim
