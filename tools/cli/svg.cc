#include "podsim/tools/cli/svg.h"

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_format.h"

#include "podsim/sim/base/support/text.h"
#include "podsim/tools/reports/escape.h"

namespace podsim {
namespace {

std::string Pair(Svg::Point point) { return absl::StrFormat("%.1f,%.1f ", point.x, point.y); }

std::string Stroke(std::string_view colour, double width) {
  return absl::StrFormat(R"(fill="none" stroke="%s" stroke-width="%.1f")", ToAbsl(colour), width);
}

}  // namespace

void Svg::Add(std::string_view tag, const std::string& attributes, std::string_view title) {
  Append(body_, "<", tag, " ", attributes,
         title.empty() ? "/>\n" : Cat("><title>", EscapeXml(title), "</title></", tag, ">\n"));
}

void Svg::Line(const std::vector<Point>& points, std::string_view colour, double width,
               std::string_view title) {
  std::string list;
  for (const Point point : points) list += Pair(point);
  Add("polyline", Cat("points=\"", list, "\" ", Stroke(colour, width)), title);
}

void Svg::Curve(Point from, Point pull, Point to, std::string_view colour, double width,
                std::string_view title) {
  Add("path", Cat("d=\"M", Pair(from), "Q", Pair(pull), Pair(to), "\" ", Stroke(colour, width)),
      title);
}

void Svg::Dot(Point centre, double radius, std::string_view colour, std::string_view title) {
  Add("circle",
      absl::StrFormat(R"(cx="%.1f" cy="%.1f" r="%.1f" fill="%s")", centre.x, centre.y, radius,
                      ToAbsl(colour)),
      title);
}

void Svg::Box(Point centre, Point size, std::string_view colour, std::string_view title) {
  Add("rect",
      absl::StrFormat(R"(x="%.1f" y="%.1f" width="%.1f" height="%.1f" rx="4" fill="%s")",
                      centre.x - (size.x / 2), centre.y - (size.y / 2), size.x, size.y,
                      ToAbsl(colour)),
      title);
}

void Svg::Text(Point at, std::string_view text, std::string_view anchor, double size,
               std::string_view colour) {
  absl::StrAppendFormat(
      &body_,
      R"(<text x="%.1f" y="%.1f" text-anchor="%s" font-size="%g" fill="%s">%s</text>)"
      "\n",
      at.x, at.y + (size / 3), ToAbsl(anchor), size, ToAbsl(colour), EscapeXml(text));
}

std::string Svg::ToString(Point size) const {
  return absl::StrFormat(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" font-family="sans-serif">)"
      "\n"
      R"(<rect width="100%%" height="100%%" fill="white"/>)"
      "\n%s</svg>\n",
      size.x, size.y, body_);
}

}  // namespace podsim
