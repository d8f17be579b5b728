#include <algorithm>

#include "podsim/sim/base/internal/files.h"
#include "podsim/sim/formats/internal/graph_json.h"
#include "podsim/sim/scenario/internal/scenario_source.h"
#include "podsim/sim/scenario/internal/step.h"

namespace podsim {
namespace {

namespace fs = std::filesystem;

constexpr int kFormat = 1;

struct FormatCodec : Codec<int> {
  static int Read(Json json) {
    if (json.AsInt() == kFormat) return kFormat;
    json.Fail(
        Cat("this podsim reads format ", kFormat, ", and the file has format ", json.AsInt()));
  }
};

bool IsTopologyOrGraph(Json json) {
  if (json.is_array()) return json.size() > 0 && json.At(0)->Find("op");
  if (json.Find("steps")) return false;
  return json.Find("devices") || json.Find("hosts") || json.Find("preset") || json.Find("file") ||
         json.Find("cluster") || json.Find("definitions");
}

}  // namespace

Fields<ScenarioInput> Table<ScenarioInput>::Make() {
  using S = ScenarioInput;
  return Fields<S>{
             Optional<&S::name>("name", "Shown in reports, and matched by --filter."),
             Optional<&S::description>("description", "For readers."),
             Optional<&S::tags>("tags", "Matched by --filter."),
             Optional<&S::seed>("seed",
                                "Decides random values and the order of simultaneous events."),
             Optional<&S::format, FormatCodec>("format", "The version of the file format."),
             Optional<&S::schema>("$schema", "For editors."),
             Optional<&S::topology, TopologyCodec>(
                 "topology", "A preset, a path from this file, or an object. Default: cpu-1."),
             Optional<&S::graph, GraphCodec>("graph",
                                             "A list of nodes, or the path of a graph file."),
             Optional<&S::faults>("faults", "What goes wrong while a step runs."),
             Required<&S::steps, StepsCodec>("steps", "The questions to ask."),
         } +
         DeclarationFields<S>();
}

class ScenarioReader {
 public:
  static std::vector<Scenario> Load(const fs::path& path, bool skip_other_kinds) {
    ScenarioReader reader;
    if (ExtensionOf(path) == ".jsonl") {
      reader.AddLines(ReadFile(path), path.string());
    } else if (auto document = JsonDocument::Load(path); !IsTopologyOrGraph(document->root())) {
      reader.Add({.document = std::move(document)});
    } else if (!skip_other_kinds) {
      throw BadInput(
          {.file = path.string()},
          "this is no scenario: it has no \"steps\". A scenario names such a file as its "
          "\"topology\" or \"graph\".");
    }
    return std::move(reader.scenarios);
  }

  void Add(const Scenario::Source& where) {
    const Json root = where.document->root();
    for (const Json json : root.is_array() ? Read<std::vector<Json>>(root) : std::vector{root}) {
      // A newer format may have keys that this one lacks, so the version is checked first.
      if (const auto format = json.Find("format"); format && !format->is_null()) {
        FormatCodec::Read(*format);
      }
      Scenario::Source source = where;
      source.json = json;
      source.input = Read<ScenarioInput>(json);
      if (!json.Find("name")) {
        source.input.name = fs::path(where.document->file()).stem().string();
        if (root.is_array() || where.is_one_line)
          Append(source.input.name, " ", scenarios.size() + 1);
      }
      scenarios.push_back(Scenario(std::make_shared<const Scenario::Source>(std::move(source))));
    }
  }

  std::vector<Scenario> scenarios;

 private:
  void AddLines(std::string_view text, const std::string& file) {
    int number = 0;
    for (const std::string_view line : Split(text, '\n')) {
      ++number;
      if (IsBlankJson(line)) continue;
      Add({.document = JsonDocument::Parse(std::string(line), {file, number}),
           .offset = static_cast<size_t>(line.data() - text.data()),
           .is_one_line = true});
    }
  }
};

std::vector<Scenario> Scenario::Load(const fs::path& path) {
  return ScenarioReader::Load(path, /*skip_other_kinds=*/false);
}

std::vector<Scenario> LoadIfScenarios(const fs::path& path) {
  return ScenarioReader::Load(path, /*skip_other_kinds=*/true);
}

std::vector<Scenario> Scenario::Parse(std::string text, const Place& start) {
  ScenarioReader reader;
  reader.Add({.document = JsonDocument::Parse(std::move(text), start)});
  return std::move(reader.scenarios);
}

const std::string& Scenario::name() const { return source_->input.name; }
const std::string& Scenario::file() const { return source_->document->file(); }
const std::vector<std::string>& Scenario::tags() const { return source_->input.tags; }

bool Scenario::IsIn(std::string_view contents) const {
  return contents.substr(std::min(source_->offset, contents.size()))
      .starts_with(source_->document->text());
}

std::vector<fs::path> FindScenarioFiles(const fs::path& path) {
  if (!IsFolder(path)) return {path};
  std::vector<fs::path> files;
  try {
    for (fs::recursive_directory_iterator entry(path), end; entry != end; ++entry) {
      const std::string extension = ExtensionOf(entry->path());
      // Editors and archivers leave hidden files and folders behind.
      if (entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if ((extension == ".json" || extension == ".jsonl") && !IsFolder(entry->path())) {
        files.push_back(entry->path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw BadInput({.file = path.string()},
                   Cat("cannot list this folder: ", error.code().message()));
  }
  std::sort(files.begin(), files.end());
  return files;
}

std::string ScenarioSchema() {
  SchemaDefinitions definitions;
  const std::string scenario = Codec<ScenarioInput>::Schema(definitions);
  JsonWriter out;
  out.BeginObject().Member("$schema", "http://json-schema.org/draft-07/schema#");
  out.Member("title", "podsim scenarios").Member("allowComments", true);
  out.Key("anyOf").BeginArray().Raw(scenario).Raw(ListSchema(scenario)).EndArray();
  out.Key("definitions").BeginObject();
  for (const auto& [name, schema] : definitions) out.Key(name).Raw(schema);
  return FormatJson(JsonDocument::Parse(out.EndObject().EndObject().Take())->root());
}

}  // namespace podsim
