#include "podsim/sim/scenario/reading/matrix.h"

#include <algorithm>
#include <set>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/limits.h"

namespace podsim {
namespace {

std::string AsText(Json value) {
  return value.is_string() ? std::string(value.AsString()) : FormatJsonLine(value);
}

// Checks of what the backend does not answer stay, unless only one of the two is of an error.
std::string WithRecording(Json step, Json recording) {
  const Json recorded = recording["expect"].Members();
  const std::optional<Json> own = step.Given("expect");
  std::string expect = JsonText(recorded);
  if (own && !own->Find("$from") &&
      own->Find("error").has_value() == recorded.Find("error").has_value()) {
    std::vector<std::pair<std::string_view, std::string>> members;
    for (const Json member : recorded) members.emplace_back(member.key(), JsonText(member));
    expect = WithMembers(own->Members(), members);
  }
  return WithMembers(step.Members(),
                     {{"expect", expect}, {"recorded_by", JsonText(recording["recorded_by"])}});
}

bool HasVariable(std::string_view text) { return text.find("${") != std::string_view::npos; }

}  // namespace

Matrix::Matrix(Json scenario) : scenario_(scenario) {
  for (const Json member : UniqueMembers(scenario["matrix"])) {
    if (member.Elements().size() == 0) member.FailExpecting("at least one value");
    if (member.key().find_first_of(".}") != std::string_view::npos)
      member.Fail("a variable's name has no '.' or '}'");
    for (Variable& earlier : variables_) earlier.period *= std::ssize(member);
    variables_.push_back({member.key(), Read<std::vector<Json>>(member)});
    size_ *= std::ssize(member);
    if (size_ > limits::kMatrixCases)
      member.Fail(Cat("the matrix has more cases than the limit of ", limits::kMatrixCases));
  }
  // A variable that nothing uses would only run one case many times.
  const std::string text = WithMembers(scenario, {{"matrix", ""}});
  for (const Variable& variable : variables_) {
    const bool is_used = text.find(Cat("${", variable.name, "}")) != std::string::npos ||
                         text.find(Cat("${", variable.name, ".")) != std::string::npos ||
                         (variable.name == "topology" && !scenario.Given("topology"));
    if (!is_used)
      scenario["matrix"][variable.name].Fail(
          Cat("nothing uses it. Write \"${", variable.name, "}\"."));
  }
  if (scenario.Given("recordings")) ReadRecordings();
}

// A recording that no case has would look like a check, and be none.
void Matrix::ReadRecordings() {
  std::set<std::string, std::less<>> labels;
  for (int64_t number = 0; number < size_; ++number) labels.insert(Label(number));
  for (const Json recording : UniqueMembers(scenario_["recordings"])) {
    if (!labels.contains(recording.key()))
      recording.Fail("the matrix has no such case. Remove this recording.");
    recordings_.emplace(recording.key(), recording.Elements());
  }
}

Json Matrix::Lookup(std::string_view path, Json user, int64_t number) const {
  const std::vector<std::string_view> parts = Split(path, '.');
  const std::string_view name = parts.empty() ? "" : parts[0];
  const auto variable = std::ranges::find(variables_, name, &Variable::name);
  if (variable == variables_.end()) {
    std::vector<std::string_view> names;
    for (const Variable& known : variables_) names.push_back(known.name);
    user.Fail(Unknown("variable", name, names));
  }
  Json value = variable->values[variable->PositionIn(number)];
  for (size_t i = 1; i < parts.size(); ++i) value = value[parts[i]];
  return value;
}

std::string Matrix::Interpolate(std::string_view text, Json user, int64_t number) const {
  std::string result;
  while (HasVariable(text)) {
    const size_t open = text.find("${");
    const size_t close = text.find('}', open);
    if (close == std::string_view::npos) user.Fail("a \"${\" is not closed");
    const std::string_view path = text.substr(open + 2, close - open - 2);
    Append(result, text.substr(0, open), AsText(Lookup(path, user, number)));
    text.remove_prefix(close + 1);
    if (std::ssize(result) > limits::kFileBytes)
      user.Fail("the text grows past the limit of a file");
  }
  return result.append(text);
}

std::optional<std::string> Matrix::Substitute(Json value, int64_t number) const {
  if (value.is_string() && HasVariable(value.AsString())) {
    const std::string_view text = value.AsString();
    const bool is_whole = text.starts_with("${") && text.find('}') == text.size() - 1;
    return is_whole ? JsonText(Lookup(text.substr(2, text.size() - 3), value, number))
                    : JsonQuote(Interpolate(text, value, number));
  }
  if (!value.is_object()) return std::nullopt;
  const JsonEdit substitute = [&](Json within) { return Substitute(within, number); };
  JsonWriter out;
  out.BeginObject();
  for (const Json member : value) {
    if (value == scenario_ && (member.key() == "matrix" || member.key() == "recordings")) continue;
    out.Key(Interpolate(member.key(), member, number)).Raw(RewriteJson(member, substitute));
  }
  if (value == scenario_ && !value.Find("topology") && value["matrix"].Find("topology"))
    out.Member("topology", Lookup("topology", value, number));
  return out.EndObject().Take();
}

std::string Matrix::Case(int64_t number) const {
  std::string text = Substitute(scenario_, number).value();
  const auto found = recordings_.empty() ? recordings_.end() : recordings_.find(Label(number));
  if (found == recordings_.end()) return text;
  const auto document = JsonDocument::Derive(std::move(text), scenario_);
  const Json steps = document->root()["steps"].Elements();
  const Json recordings = found->second;
  if (recordings.size() != steps.size())
    recordings.Fail(
        "the steps have changed since this was recorded. Remove \"recordings\", and record again.");
  std::vector<std::string> recorded;
  auto recording = recordings.begin();
  for (const Json step : steps) {
    recorded.push_back((*recording).is_null() ? JsonText(step) : WithRecording(step, *recording));
    ++recording;
  }
  return WithMembers(document->root(), {{"steps", Bracketed(recorded)}});
}

std::string Matrix::Label(int64_t number) const {
  constexpr size_t kLongest = 60;
  std::vector<std::string> parts;
  for (const Variable& variable : variables_) {
    const size_t position = variable.PositionIn(number);
    const Json value = variable.values[position];
    const std::string text = AsText(value.Find("name").value_or(value));
    parts.push_back(
        Cat(variable.name, "=", text.size() > kLongest ? Cat("#", position + 1) : text));
  }
  return Bracketed(parts);
}

}  // namespace podsim
