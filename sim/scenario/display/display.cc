#include "podsim/sim/scenario/display/display.h"

#include <algorithm>
#include <map>
#include <set>

#include "podsim/sim/base/json/fields.h"
#include "podsim/sim/base/quantity.h"
#include "podsim/sim/model/tensor.h"

namespace podsim {
namespace {

constexpr size_t kMostRows = 200;

struct Holders {
  std::vector<int> ids;
  std::string values;
};

// By offset and shape.
using TileHolders = std::map<std::pair<Shape, Shape>, Holders>;

std::string Centred(const std::string& text, size_t width) {
  const size_t spare = width - text.size();
  return Cat(std::string(spare / 2, ' '), text, std::string(spare - (spare / 2), ' '));
}

// Tiles that differ only in later dimensions share a cell.
std::string DrawTiles(const TileHolders& tiles) {
  constexpr size_t kMostCells = 16;
  std::set<int64_t> rows;
  std::set<int64_t> columns;
  std::map<std::pair<int64_t, int64_t>, std::vector<int>> cells;
  for (const auto& [tile, holders] : tiles) {
    const auto& [offset, shape] = tile;
    if (offset.empty() || std::count(shape.begin(), shape.end(), 0) > 0) continue;
    const auto cell =
        offset.size() == 1 ? std::pair(int64_t{0}, offset[0]) : std::pair(offset[0], offset[1]);
    rows.insert(cell.first);
    columns.insert(cell.second);
    cells[cell].insert(cells[cell].end(), holders.ids.begin(), holders.ids.end());
  }
  if (cells.empty() || rows.size() > 2 * kMostCells || columns.size() > kMostCells) return "";
  std::map<std::pair<int64_t, int64_t>, std::string> labels;
  size_t width = Cat(*columns.rbegin()).size() + 2;
  for (auto& [cell, ids] : cells) {
    std::sort(ids.begin(), ids.end());
    constexpr size_t kMostRanges = 4;
    labels[cell] = Ranges(ids, kMostRanges);
    width = std::max(width, labels[cell].size() + 2);
  }
  const size_t margin = Cat(*rows.rbegin()).size() + 1;
  std::string picture(margin, ' ');
  std::string rule = "+";
  for (const int64_t column : columns) {
    Append(picture, column,
           std::string(column == *columns.rbegin() ? 0 : width + 1 - Cat(column).size(), ' '));
    Append(rule, std::string(width, '-'), "+");
  }
  for (const int64_t row : rows) {
    Append(picture, "\n", std::string(margin - 1 - Cat(row).size(), ' '), row, " ", rule, "\n",
           std::string(margin, ' '), "|");
    for (const int64_t column : columns)
      Append(picture, Centred(labels[{row, column}], width), "|");
  }
  return Cat(picture, "\n", std::string(margin, ' '), rule, "\n");
}

}  // namespace

std::string Answered::ShortName(Json device) const {
  const absl::StatusOr<int> index = topology.Find(std::string(device.AsString()));
  const bool is_device = index.ok() && topology.full_name(*index) == device.AsString();
  return is_device ? topology.ShortName(*index) : std::string(device.AsString());
}

TextTable::TextTable(std::vector<std::string> heading) {
  if (!heading.empty()) rows_.push_back(std::move(heading));
}

bool TextTable::is_full() const { return rows_.size() > kMostRows; }

void TextTable::Add(std::vector<std::string> row) {
  if (is_full()) {
    ++left_out_;
  } else {
    rows_.push_back(std::move(row));
  }
}

std::string TextTable::ToString() const {
  std::vector<size_t> widths;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      Append(line, row[i], std::string(widths[i] + 2 - row[i].size(), ' '));
    }
    Append(text, line.substr(0, line.find_last_not_of(' ') + 1), "\n");
  }
  if (left_out_ > 0) Append(text, "... and ", left_out_, " more; --json prints all\n");
  return text;
}

std::string DisplayMembers(const Answered& answered) {
  TextTable table;
  for (const Json member : answered.answer) {
    table.Add({std::string(member.key()),
               member.is_string() ? std::string(member.AsString()) : Preview(member)});
  }
  return table.ToString();
}

std::string DisplayNotes(Json answer, bool with_warnings) {
  std::string text;
  if (const std::optional<Json> warnings = answer.Find("warnings"); warnings && with_warnings) {
    for (const Json warning : *warnings) Append(text, "warning: ", warning.AsString(), "\n");
  }
  if (const std::optional<Json> explanations = answer.Find("explanations")) {
    for (const Json explanation : *explanations) Append(text, explanation.AsString(), "\n");
  }
  return text;
}

std::string DisplayTiles(const Answered& answered) {
  TileHolders tiles;
  std::vector<int> idle;
  int id = 0;
  for (const Json tile : answered.answer["tiles"]) {
    if (tile.is_null()) {
      if (answered.topology.IndexOfId(id)) idle.push_back(id);
    } else {
      Holders& holders = tiles[{Read<Shape>(tile["offset"]), Read<Shape>(tile["shape"])}];
      if (holders.ids.empty() && tile.Find("values")) holders.values = Preview(tile["values"], 60);
      holders.ids.push_back(id);
    }
    ++id;
  }
  const bool has_values = !tiles.empty() && !tiles.begin()->second.values.empty();
  TextTable table({"devices", "offset", "shape", has_values ? "values" : ""});
  for (const auto& [tile, holders] : tiles) {
    table.Add({Ranges(holders.ids), Bracketed(tile.first), Bracketed(tile.second), holders.values});
  }
  if (!idle.empty()) table.Add({Ranges(idle), "nothing"});
  return DrawTiles(tiles) + table.ToString();
}

std::string CalibratedPartsOf(Json answer) {
  std::vector<std::string_view> calibrated;
  std::vector<std::string_view> others;
  for (const Json part : answer["calibration"]) {
    std::vector<std::string_view>& list = part.AsBool() ? calibrated : others;
    list.push_back(part.key());
  }
  if (calibrated.empty()) return "no part";
  return others.empty() ? Join(calibrated) : Cat(Join(calibrated), "; not ", Join(others));
}

std::string TimeOf(Json nanoseconds) {
  return FormatTime(std::chrono::nanoseconds(nanoseconds.AsInt()));
}

}  // namespace podsim
