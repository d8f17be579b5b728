// Runs the examples in the README and the manual.
#include "absl/strings/str_replace.h"

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/scenario/scenario.h"
#include "podsim/sim/topology/topology.h"
#include "podsim/tests/support.h"

namespace podsim {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> Blocks(std::string_view language) {
  std::vector<fs::path> pages(fs::directory_iterator(PODSIM_ROOT "/docs"), {});
  pages.emplace_back(PODSIM_ROOT "/README.md");
  const std::string opening = Cat("```", language, "\n");
  std::vector<std::string> blocks;
  for (const fs::path& page : pages) {
    const std::string text = ReadFile(page);
    for (size_t at = 0; (at = text.find(opening, at)) != std::string::npos;) {
      at += opening.size();
      blocks.push_back(text.substr(at, text.find("```", at) - at));
    }
  }
  EXPECT_THAT(blocks, Not(IsEmpty()));
  return blocks;
}

std::string WithoutBlanks(const std::string& text) {
  return absl::StrReplaceAll(text, {{" ", ""}, {"\n", ""}});
}

TEST(Docs, ScenariosPassAndTopologiesLoad) {
  fs::current_path(PODSIM_ROOT);
  for (const std::string& block : Blocks("jsonc")) {
    if (block.find("\"steps\"") != std::string::npos) {
      EXPECT_EQ(FailuresOf(block), "") << block;
    } else {
      EXPECT_EQ(ComplaintOf([&] { Topology::FromJson(block); }), "no complaint") << block;
    }
  }
}

TEST(Docs, CommandsPrintWhatIsShown) {
  fs::current_path(PODSIM_ROOT);
  for (const std::string& block : Blocks("console")) {
    std::string_view command = std::string_view(block).substr(0, block.find('\n'));
    ASSERT_TRUE(Consume(command, "$ build/podsim ")) << block;
    const std::vector<std::string_view> words = Split(command, ' ');
    const ProgramRun run = Podsim({words.begin(), words.end()});
    EXPECT_EQ(run.out + run.err, block.substr(block.find('\n') + 1));
  }
}

TEST(Docs, PythonIsQuotedFromExamplesAndTests) {
  std::string script;
  for (const char* folder : {PODSIM_ROOT "/scenarios", PODSIM_ROOT "/tests/python"}) {
    for (const fs::path& path : fs::recursive_directory_iterator(folder)) {
      if (path.extension() == ".py") script += WithoutBlanks(ReadFile(path));
    }
  }
  for (const std::string& block : Blocks("python"))
    EXPECT_NE(script.find(WithoutBlanks(block)), std::string::npos) << block;
}

TEST(Docs, CodeIsQuotedFromTests) {
  std::string compiled;
  for (const fs::path& path : fs::recursive_directory_iterator(PODSIM_ROOT "/tests")) {
    if (path.extension() == ".cc" || path.extension() == ".h")
      compiled += WithoutBlanks(ReadFile(path));
  }
  for (const std::string& block : Blocks("cpp")) {
    EXPECT_NE(compiled.find(WithoutBlanks(block)), std::string::npos) << block;
  }
}

}  // namespace
}  // namespace podsim
