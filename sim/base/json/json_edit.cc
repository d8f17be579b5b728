#include "podsim/sim/base/json/json_edit.h"

#include <algorithm>

#include "podsim/sim/base/json/json_writer.h"

namespace podsim {
namespace {

void WriteEdited(Json value, bool has_key, const JsonEdit& edit, JsonWriter& out) {
  const std::optional<std::string> replacement = edit(value);
  if (replacement && replacement->empty()) return;
  if (has_key) out.Key(value.key());
  if (replacement) {
    out.Raw(*replacement);
  } else if (value.is_object()) {
    out.BeginObject();
    for (const Json member : value) WriteEdited(member, /*has_key=*/true, edit, out);
    out.EndObject();
  } else if (value.is_array()) {
    out.BeginArray();
    for (const Json element : value) WriteEdited(element, /*has_key=*/false, edit, out);
    out.EndArray();
  } else {
    out.Value(value);
  }
}

}  // namespace

std::string RewriteJson(Json value, const JsonEdit& edit) {
  JsonWriter out;
  WriteEdited(value, /*has_key=*/false, edit, out);
  return out.Take();
}

std::string WithMembers(Json object,
                        const std::vector<std::pair<std::string_view, std::string>>& members) {
  JsonWriter out;
  out.BeginObject();
  for (const Json old : object.Members()) {
    const auto given = std::find_if(members.begin(), members.end(),
                                    [&](const auto& member) { return member.first == old.key(); });
    if (given == members.end()) {
      out.Member(old.key(), old);
    } else if (!given->second.empty()) {
      out.Key(old.key()).Raw(given->second);
    }
  }
  for (const auto& [key, text] : members) {
    if (!text.empty() && !object.Find(key)) out.Key(key).Raw(text);
  }
  return out.EndObject().Take();
}

std::string JsonText(Json value) { return JsonWriter().Value(value).Take(); }

void VisitJson(Json value, const std::function<void(Json)>& visit) {
  visit(value);
  for (const Json child : value) VisitJson(child, visit);
}

}  // namespace podsim
