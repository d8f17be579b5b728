#include "podsim/sim/scenario/checking/references.h"

#include "absl/strings/str_replace.h"

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/formats/npy_file.h"
#include "podsim/sim/model/json/model_json.h"

namespace podsim {
namespace {

// Names and keys may have dots of their own, so the longest that fits is taken.
bool StartsPath(std::string_view path, std::string_view part) {
  return path.starts_with(part) && (path.size() == part.size() || path[part.size()] == '.');
}

std::optional<Json> TakeChild(Json value, std::string_view& path) {
  std::optional<Json> child;
  size_t length = 0;
  if (value.is_array()) {
    length = std::min(path.find('.'), path.size());
    child = value.At(ParseInt(path.substr(0, length)).value_or(-1));
  } else {
    for (const Json member : value) {
      if (member.key().size() < length || !StartsPath(path, member.key())) continue;
      child = member;
      length = member.key().size();
    }
  }
  if (child) path.remove_prefix(length);
  return child;
}

std::string TensorOfFile(Json reference, const std::filesystem::path& folder) {
  const std::optional<Json> dtype = reference.Given("dtype");
  if (reference.size() > (dtype ? 2 : 1)) reference.Fail(R"("$npy" takes only "dtype" beside it)");
  const std::filesystem::path path = folder / reference["$npy"].AsString();
  if (!Exists(path)) reference["$npy"].Fail(Cat("there is no file ", Quoted(path.string())));
  JsonWriter out;
  WriteTensor(LoadNpy(path, dtype ? std::optional(Read<DType>(*dtype)) : std::nullopt), out);
  return out.Take();
}

std::string DescribeIds(const Topology& topology) {
  const std::vector<int> ids = topology.ids();
  JsonWriter out;
  out.BeginObject().Member("count", ids.size()).Member("ids", ids);
  out.Member("reversed_ids", std::vector(ids.rbegin(), ids.rend())).Key("ring").BeginArray();
  for (size_t i = 0; i < ids.size(); ++i) out.Value(std::array{ids[i], ids[(i + 1) % ids.size()]});
  return out.EndArray().EndObject().Take();
}

}  // namespace

bool IsReference(Json value) {
  return value.Find("$from") || value.Find("$per_device") || value.Find("$npy");
}

bool HasReference(Json value) {
  for (const Json child : value) {
    if (child.key() == "$from" || child.key() == "$per_device" || child.key() == "$npy")
      return true;
    if (child.size() > 0 && HasReference(child)) return true;
  }
  return false;
}

void References::Remember(Json step, const std::string& answer) {
  const std::optional<Json> name = step.Find("name");
  if (name && name->is_string()) answers_[std::string(name->AsString())] = {answer, nullptr};
}

absl::StatusOr<Json> References::Follow(Json reference) {
  const std::string whole =
      absl::StrReplaceAll(ToAbsl(reference.AsString()), {{"[", "."}, {"]", ""}});
  if (StartsPath(whole, "topology") && !answers_.contains("topology"))
    answers_["topology"].text = DescribeIds(topology_);
  // A step's name may have dots, so the longest start of the path that names one is taken.
  std::string_view start = whole;
  auto step = answers_.find(start);
  while (step == answers_.end() && start.find('.') != std::string_view::npos) {
    start = start.substr(0, start.rfind('.'));
    step = answers_.find(start);
  }
  if (step == answers_.end()) {
    std::vector<std::string_view> names;
    for (const auto& [name, answer] : answers_) names.emplace_back(name);
    const std::string wanted = whole.substr(0, whole.find('.'));
    reference.Fail(
        Cat("no earlier step has the name ", Quoted(wanted), ".", DidYouMean(wanted, names)));
  }
  Answer& answer = step->second;
  if (answer.parsed == nullptr) answer.parsed = JsonDocument::Parse(std::move(answer.text));
  Json value = answer.parsed->root();
  std::string_view path = std::string_view(whole).substr(step->first.size());
  while (Consume(path, ".")) {
    if (const std::optional<Json> child = TakeChild(value, path)) {
      value = *child;
    } else if (answer.parsed->root().Find("error")) {
      return Refuse(Reason::kEarlierStepRefused, "it needs ", Quoted(whole), ", but the step ",
                    Quoted(step->first), " was refused");
    } else {
      reference.Fail(Cat("there is no ", Quoted(path), " in ", Preview(value)));
    }
  }
  return value;
}

void References::Copy(Json user, const std::string& text, JsonWriter& out) {
  copied_bytes_ += text.size();
  if (copied_bytes_ > limits::kFileBytes)
    user.Fail(Cat("the step grows past the limit of ", FormatBytes(limits::kFileBytes)));
  out.Raw(text);
}

absl::Status References::Rewrite(Json value, JsonWriter& out) {
  if (const std::optional<Json> reference = value.Find("$from")) {
    if (value.size() > 1) value.Fail("\"$from\" takes no other key beside it");
    PODSIM_ASSIGN_OR_RETURN(const Json found, Follow(*reference));
    Copy(value, JsonText(found), out);
    return absl::OkStatus();
  }
  if (const std::optional<Json> repeated = value.Find("$per_device")) {
    if (value.size() > 1) value.Fail("\"$per_device\" takes no other key beside it");
    JsonWriter one;
    PODSIM_RETURN_IF_ERROR(Rewrite(*repeated, one));
    const std::string text = one.Take();
    out.BeginArray();
    for (size_t i = 0; i < topology_.numbered().size(); ++i) Copy(value, text, out);
    out.EndArray();
    return absl::OkStatus();
  }
  if (value.Find("$npy")) {
    Copy(value, TensorOfFile(value, folder_), out);
    return absl::OkStatus();
  }
  if (value.size() == 0) {
    out.Value(value);
    return absl::OkStatus();
  }
  if (value.is_array()) {
    out.BeginArray();
    for (const Json element : value) PODSIM_RETURN_IF_ERROR(Rewrite(element, out));
    out.EndArray();
    return absl::OkStatus();
  }
  out.BeginObject();
  for (const Json member : value) {
    out.Key(member.key());
    PODSIM_RETURN_IF_ERROR(Rewrite(member, out));
  }
  out.EndObject();
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<JsonDocument>> References::Resolve(Json step) {
  if (!HasReference(step)) return nullptr;
  JsonWriter out;
  copied_bytes_ = 0;
  PODSIM_RETURN_IF_ERROR(Rewrite(step, out));
  return JsonDocument::Derive(out.Take(), step);
}

}  // namespace podsim
