// A drawing, made of SVG's simplest shapes.

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace podsim {

class Svg {
 public:
  struct Point {
    double x = 0;
    double y = 0;
  };

  // `title` shows when the pointer rests on the shape.
  void Line(const std::vector<Point>& points, std::string_view colour, double width = 1,
            std::string_view title = "");
  // From one point to another, bent towards `pull`.
  void Curve(Point from, Point pull, Point to, std::string_view colour, double width,
             std::string_view title);
  void Dot(Point centre, double radius, std::string_view colour, std::string_view title = "");
  void Box(Point centre, Point size, std::string_view colour, std::string_view title = "");
  // `anchor` is start, middle or end.
  void Text(Point at, std::string_view text, std::string_view anchor = "middle", double size = 11,
            std::string_view colour = "#222");

  std::string ToString(Point size) const;

 private:
  void Add(std::string_view tag, const std::string& attributes, std::string_view title);

  std::string body_;
};

}  // namespace podsim
