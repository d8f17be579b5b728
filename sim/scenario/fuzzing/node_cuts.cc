// Takes nodes out of a graph, and mends what used them.
#include <map>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/model/graph.h"
#include "podsim/sim/scenario/fuzzing/shrinker.h"

namespace podsim {
namespace {

std::vector<std::string> InputsOf(Json node) {
  const std::optional<Json> inputs = node.Given("inputs");
  return inputs ? Read<std::vector<std::string>>(*inputs) : std::vector<std::string>();
}

class NodeRemoval {
 public:
  // Users of a node that goes take its input number `bypass` instead. Without one they go too.
  NodeRemoval(Json nodes, size_t begin, size_t end, std::optional<size_t> bypass) {
    std::multimap<std::string, Json, std::less<>> users;
    std::vector<std::string> pending;
    size_t position = 0;
    for (const Json node : nodes) {
      const std::vector<std::string> inputs = InputsOf(node);
      for (const std::string& input : inputs) {
        if (!input.starts_with('^')) users.emplace(SplitInput(input).first, node);
      }
      if (position >= begin && position < end) {
        const bool has_stand_in =
            bypass && *bypass < inputs.size() && !inputs[*bypass].starts_with('^');
        const std::string name(node["name"].AsString());
        stand_ins_[name] = has_stand_in ? inputs[*bypass] : "";
        if (!has_stand_in) pending.push_back(name);
      }
      ++position;
    }
    // The users of a node with no stand-in go too, and so on downstream.
    while (!pending.empty()) {
      const auto [first, last] = users.equal_range(pending.back());
      pending.pop_back();
      for (auto user = first; user != last; ++user) {
        const auto [entry, is_new] =
            stand_ins_.try_emplace(std::string(user->second["name"].AsString()));
        auto& [name, stand_in] = *entry;
        if (is_new || !stand_in.empty()) pending.push_back(name);
        stand_in.clear();
      }
    }
  }

  std::optional<std::string> Edit(Json value) const {
    const std::string_view key = value.key();
    if (key == "expect") return JsonText(value);
    if (value.Find("op") && value.Find("name") && !value.Find("do") &&
        IsGone(value["name"].AsString()))
      return "";
    if (key == "feeds") {
      return RewriteJson(value, [&](Json feed) -> std::optional<std::string> {
        if (feed == value) return std::nullopt;
        return IsGone(feed.key()) ? "" : JsonText(feed);
      });
    }
    if (key != "inputs" && key != "fetch" && key != "outputs" && key != "colocate_with")
      return std::nullopt;
    return RewriteJson(value, [&](Json name) {
      if (!name.is_string()) return std::optional<std::string>();
      const std::string other = StandIn(name.AsString(), /*takes_data=*/key != "colocate_with");
      return std::optional(other.empty() ? "" : JsonQuote(other));
    });
  }

 private:
  bool IsGone(std::string_view tensor) const {
    return stand_ins_.contains(SplitInput(tensor).first);
  }

  std::string StandIn(std::string_view tensor, bool takes_data) const {
    // The count of turns ends a cycle.
    for (size_t turns = 0; !tensor.empty() && IsGone(tensor); ++turns) {
      if (!takes_data || tensor.starts_with('^') || turns > stand_ins_.size()) return "";
      tensor = stand_ins_.find(SplitInput(tensor).first)->second;
    }
    return std::string(tensor);
  }

  // For each node that goes: the tensor that takes its place, or "".
  std::map<std::string, std::string, std::less<>> stand_ins_;
};

void AddRemovals(Json scenario, Json nodes, Cuts& cuts) {
  for (const auto& [begin, end] : Stretches(nodes.size())) {
    for (const std::optional<size_t> bypass : {std::optional<size_t>(), {0}, {1}}) {
      cuts.emplace_back([scenario, nodes, begin, end, bypass] {
        const NodeRemoval removal(nodes, begin, end, bypass);
        return RewriteJson(scenario, [&](Json value) { return removal.Edit(value); });
      });
    }
  }
}

// A node that needs no inputs lets all that led to it go.
void AddSourceReplacements(Json scenario, Json nodes, Cuts& cuts) {
  for (const Json node : nodes) {
    if (node.Find("body") || InputsOf(node).empty()) continue;
    for (const bool has_output : {false, true}) {
      cuts.emplace_back([scenario, node, has_output] {
        const std::string source =
            WithMembers(node, {{"op", has_output ? R"("Placeholder")" : R"("NoOp")"},
                               {"inputs", ""},
                               {"attrs", has_output ? R"({"dtype":"f32"})" : ""}});
        return RewriteJson(scenario, [&](Json value) {
          return value == node ? std::optional(source) : std::nullopt;
        });
      });
    }
  }
}

}  // namespace

Cuts NodeCuts(Json scenario) {
  Cuts cuts;
  const std::optional<Json> graph = scenario.Given("graph");
  if (!graph || !graph->is_array()) return cuts;
  AddRemovals(scenario, *graph, cuts);
  for (const Json node : *graph) {
    if (const std::optional<Json> body = node.Given("body")) AddRemovals(scenario, *body, cuts);
  }
  AddSourceReplacements(scenario, *graph, cuts);
  return cuts;
}

}  // namespace podsim
