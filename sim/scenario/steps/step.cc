#include "podsim/sim/scenario/steps/step.h"

namespace podsim {
namespace {

struct ExpectCodec {
  static Json Read(Json json) {
    ValidateExpectation(json.Members());
    return json;
  }
  static std::string Schema(SchemaDefinitions& /*definitions*/) { return R"({"type":"object"})"; }
};

struct MarginCodec : Codec<double> {
  static double Read(Json json) {
    if (json.AsDouble() < 0) json.FailExpecting("a number that is not negative");
    return json.AsDouble();
  }
};

const std::vector<StepKind>& StepKinds() {
  static const std::vector<StepKind> kKinds = [] {
    std::vector<StepKind> kinds;
    for (const auto& group : {PlacementSteps(), CompilerSteps(), TpuSteps(), ShardingSteps(),
                              RunningSteps(), TrainingSteps()}) {
      kinds.insert(kinds.end(), group.begin(), group.end());
    }

    return kinds;
  }();
  return kKinds;
}

}  // namespace

double JitterCodec::Read(Json json) {
  if (json.AsDouble() < 0 || json.AsDouble() > 100) json.FailExpecting("a share from 0 to 100");
  return json.AsDouble();
}

template <>
struct Table<Tolerance> {
  static constexpr std::string_view kName = "tolerance";
  static Fields<Tolerance> Make() {
    return {Optional<&Tolerance::rel, MarginCodec>("rel", "As a share of the expected value."),
            Optional<&Tolerance::abs, MarginCodec>("abs", "Added to that.")};
  }
};

template <>
struct Table<StepHeader> {
  static Fields<StepHeader> Make() {
    return {Required<&StepHeader::kind>("do", "The kind of step."),
            Optional<&StepHeader::name>("name", "Lets a later step use its answer, by \"$from\"."),
            Optional<&StepHeader::description>("description", "For readers."),
            Optional<&StepHeader::expect, ExpectCodec>("expect", "What the answer must match."),
            Optional<&StepHeader::tolerance>("tolerance", "How far numbers may differ."),
            Optional<&StepHeader::save>(
                "save", "A folder, to which each tensor of the answer is written as a .npy file."),
            Optional<&StepHeader::recorded_by>(
                "recorded_by", "The backend that gave \"expect\". --update leaves it alone.")};
  }
};

absl::Span<const AnyField> StepHeaderFields() { return FieldsOf<StepHeader>(); }

void RequireOneOf(Json step, const char* first, const char* second) {
  if (step.Given(first).has_value() == step.Given(second).has_value())
    step.Fail(Cat("give either '", first, "' or '", second, "'"));
}

const std::vector<std::string_view>& StepNames() {
  static const std::vector<std::string_view> kNames = [] {
    std::vector<std::string_view> names;
    for (const StepKind& kind : StepKinds()) names.push_back(kind.name);
    return names;
  }();
  return kNames;
}

const StepKind& KindOfStep(Json step) { return StepKinds()[ReadChoice(step["do"], StepNames())]; }

StepHeader ReadStepHeader(Json step, const StepKind& kind) {
  StepHeader header;
  ReadFields(step, StepHeaderFields(), &header, kind.fields);
  return header;
}

Json StepsCodec::Read(Json json) {
  if (json.Elements().size() == 0) json.Fail("there is no step, so the scenario checks nothing");
  return json;
}

std::string StepsCodec::Schema(SchemaDefinitions& definitions) {
  std::vector<std::string> cases;
  for (const StepKind& kind : StepKinds()) {
    std::vector<AnyField> fields(kind.fields.begin(), kind.fields.end());
    for (const AnyField& shared : StepHeaderFields()) {
      if (std::none_of(kind.fields.begin(), kind.fields.end(),
                       [&](const AnyField& own) { return own.key == shared.key; })) {
        fields.push_back(shared);
      }
    }
    cases.push_back(Cat(R"({"if":{"properties":{"do":{"const":")", kind.name,
                        R"("}},"required":["do"]},"then":{"description":)",
                        JsonQuote(kind.description), R"(,"allOf":[)",
                        ObjectSchema(fields, definitions), "]}}"));
  }
  return ListSchema(Cat(R"({"type":"object","required":["do"],"properties":{"do":)",
                        EnumSchema(StepNames()), R"(},"allOf":[)", Join(cases, ","), "]}"));
}

}  // namespace podsim
