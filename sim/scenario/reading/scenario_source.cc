#include "podsim/sim/scenario/reading/scenario_source.h"

#include "podsim/sim/formats/graphs/graph_json.h"
#include "podsim/sim/scenario/steps/step.h"
#include "podsim/sim/training/transformer.h"

namespace podsim {
namespace {

constexpr int kFormat = 1;

struct FormatCodec : Codec<int> {
  static int Read(Json json) {
    if (json.AsInt() == kFormat) return kFormat;
    json.Fail(
        Cat("this podsim reads format ", kFormat, ", and the file has format ", json.AsInt()));
  }
};

struct ExpectedFailureCodec {
  static std::optional<std::string> Read(Json json) {
    if (json.is_bool())
      return json.AsBool() ? std::optional<std::string>("no reason is given") : std::nullopt;
    if (Trim(json.AsString()).empty())
      json.Fail("say why the scenario fails, or leave the key out");
    return std::string(json.AsString());
  }
  static std::string Schema(SchemaDefinitions& /*definitions*/) {
    return R"({"type":["string","boolean"]})";
  }
};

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
             Optional<&S::written_by>("written_by",
                                      "Marks a file that podsim wrote, and may replace."),
             Optional<&S::topology, TopologyCodec>(
                 "topology", "A preset, a path from this file, or an object. Default: cpu-1."),
             Optional<&S::graph, GraphCodec>("graph",
                                             "A list of nodes, or the path of a graph file."),
             Optional<&S::functions, FunctionsCodec>(
                 "functions", "What the graph's calls, branches and loops name."),
             Optional<&S::faults>("faults", "What goes wrong while a step runs."),
             Optional<&S::matrix>("matrix",
                                  "Lists of values for \"${name}\". Each combination is a case."),
             Optional<&S::recordings>(
                 "recordings", "Of a matrix: for each case, what `record` wrote for each step."),
             Optional<&S::expected_failure, ExpectedFailureCodec>(
                 "expected_failure", "Why it fails today. It then fails if it passes."),
             Optional<&S::chaos>("chaos",
                                 "What each seed of a sweep may do, and what must still hold."),
             Optional<&S::seeds, RangeCodec<1, limits::kSeeds, int64_t>>(
                 "seeds", "Sweeps so many seeds whenever it runs."),
             Optional<&S::first_seed>("first_seed", "Where that sweep starts."),
             Required<&S::steps, StepsCodec>("steps", "The questions to ask."),
         } +
         DeclarationFields<S>();
}

ScenarioInput ReadScenarioInput(Json json) {
  // A newer format may have keys that this one lacks, so the version is checked first.
  if (const std::optional<Json> format = json.Given("format")) FormatCodec::Read(*format);
  return Read<ScenarioInput>(json);
}

bool NamesFile(Json value) {
  const std::string_view key = value.key();
  if (!value.is_string()) return false;
  if (key == "model") return !Transformer::Named(value.AsString());
  return key == "graph" || key == "hlo" || key == "unsharded" || key == "$npy" ||
         key == "topology" || key == "file";
}

std::string ScenarioSchema() {
  SchemaDefinitions definitions;
  // With a matrix, "${name}" may stand for a value of any type.
  const std::string scenario = AnyOfSchema({Codec<ScenarioInput>::Schema(definitions),
                                            R"({"type":"object","required":["matrix","steps"]})"});
  JsonWriter out;
  out.BeginObject().Member("$schema", "http://json-schema.org/draft-07/schema#");
  out.Member("title", "podsim scenarios").Member("allowComments", true);
  out.Key("anyOf").BeginArray().Raw(scenario).Raw(ListSchema(scenario)).EndArray();
  out.Key("definitions").BeginObject();
  for (const auto& [name, schema] : definitions) out.Key(name).Raw(schema);
  return FormatJson(JsonDocument::Parse(out.EndObject().EndObject().Take())->root());
}

}  // namespace podsim
