#include "core/tools/measure/drawing.hpp"

#include <stb/stb_easy_font.h>

#include <algorithm>
#include <cmath>

namespace lamina::core {
namespace {

using Colour = std::array<uint8_t, 3>;

// Steps of the golden angle keep the hues of neighbouring classes far apart.
Colour colour_of(int64_t label) {
  const double hue = 6 * std::fmod(0.618034 * static_cast<double>(label & 0xFFFFF), 1);
  const double brightness = label % 3 == 2 ? 200 : 255;
  Colour colour{};
  for (int channel = 0; channel < 3; ++channel) {
    const double sector = std::fmod(5 - 2 * channel + hue, 6);
    const double fade = std::clamp(std::min(sector, 4 - sector), 0.0, 1.0);
    colour[channel] = static_cast<uint8_t>(brightness * (1 - 0.85 * fade));
  }
  return colour;
}

class Painter {
 public:
  explicit Painter(Image& canvas)
      : canvas_(canvas), unit_((std::max(canvas.width, canvas.height) + 700) / 701) {}

  // The width of a font's stroke, which grows with the picture.
  int64_t unit() const { return unit_; }
  int64_t tag_height() const { return 12 * unit_; }

  void fill(const Rect& area, const Colour& colour) {
    const int64_t right = std::min(area.left + area.width, canvas_.width);
    const int64_t bottom = std::min(area.top + area.height, canvas_.height);
    for (int64_t y = std::max<int64_t>(area.top, 0); y < bottom; ++y) {
      for (int64_t x = std::max<int64_t>(area.left, 0); x < right; ++x)
        std::copy(colour.begin(), colour.end(), canvas_.at<uint8_t>(y, x));
    }
  }

  void outline(const Rect& box, const Colour& colour) {
    const int64_t across = std::min(unit_ + 1, box.width), down = std::min(unit_ + 1, box.height);
    fill({box.left, box.top, box.width, down}, colour);
    fill({box.left, box.top + box.height - down, box.width, down}, colour);
    fill({box.left, box.top, across, box.height}, colour);
    fill({box.left + box.width - across, box.top, across, box.height}, colour);
  }

  // Writes text on a coloured ground, which is moved into the picture if it would stick out.
  void tag(int64_t left, int64_t top, const std::string& words, const Colour& ground) {
    // The font has only ASCII, so any other character of UTF-8 becomes one question mark.
    constexpr size_t longest = 60;
    std::string text;
    for (const auto c : std::span(reinterpret_cast<const uint8_t*>(words.data()), words.size())) {
      if ((c & 0xC0) != 0x80 && text.size() < longest)
        text += c >= ' ' && c <= '~' ? static_cast<char>(c) : '?';
    }
    const int64_t width = (stb_easy_font_width(text.data()) + 3) * unit_;
    left = std::max<int64_t>(std::min(left, canvas_.width - width), 0);
    top = std::max<int64_t>(top, 0);
    fill({left, top, width, tag_height()}, ground);

    // The font gives each stroke as the four corners of a rectangle, clockwise from the top left.
    struct Vertex {
      float x, y, z;
      uint8_t colour[4];
    };
    constexpr size_t most_strokes = 16;  // Of one character.
    std::vector<Vertex> vertices(4 * most_strokes * text.size());
    const int strokes = stb_easy_font_print(2, 2, text.data(), nullptr, vertices.data(),
                                            static_cast<int>(vertices.size() * sizeof(Vertex)));
    const uint8_t ink = 3 * ground[0] + 6 * ground[1] + ground[2] > 1300 ? 0 : 255;
    const auto scaled = [&](float length) { return std::lround(length) * unit_; };
    for (int i = 0; i < strokes; ++i) {
      const Vertex &from = vertices[4 * i], &to = vertices[4 * i + 2];
      fill({left + scaled(from.x), top + scaled(from.y), scaled(to.x - from.x),
            scaled(to.y - from.y)},
           {ink, ink, ink});
    }
  }

 private:
  Image& canvas_;
  int64_t unit_;
};

void draw_boxes(const Findings& finding, const ClassNames& names, Image& canvas) {
  const auto area_of = [&](const Corners4& box) {
    const auto pixel = [](float place, int64_t own, int64_t found) -> int64_t {
      const float share = std::clamp(place / static_cast<float>(found), 0.0F, 1.0F);
      return std::lround(share * static_cast<float>(own));
    };
    const int64_t left = pixel(box[0], canvas.width, finding.width);
    const int64_t top = pixel(box[1], canvas.height, finding.height);
    return Rect{left, top, pixel(box[2], canvas.width, finding.width) - left,
                pixel(box[3], canvas.height, finding.height) - top};
  };
  // The best detections come last, so that they lie on top, and no line crosses a name.
  const std::vector<Detection> rising(finding.detections.rbegin(), finding.detections.rend());
  Painter painter(canvas);
  for (const Detection& each : rising) painter.outline(area_of(each.box), colour_of(each.label));
  for (const Detection& each : rising) {
    const Rect area = area_of(each.box);
    painter.tag(
        area.left, area.top - painter.tag_height(),
        fmt::format("{} {}%", name_of_class(names, each.label), std::lround(100 * each.score)),
        colour_of(each.label));
  }
}

void draw_classes(const Findings& finding, const ClassNames& names, Image& canvas) {
  struct Seen {
    Colour colour;
    int64_t pixels = 0;
  };
  std::map<int32_t, Seen> seen;
  for (int64_t y = 0; y < canvas.height; ++y) {
    const int32_t* row = &finding.classes[y * finding.height / canvas.height * finding.width];
    for (int64_t x = 0; x < canvas.width; ++x) {
      const int32_t label = row[x * finding.width / canvas.width];
      if (label <= 0) continue;
      Seen& own = seen[label];
      if (own.pixels++ == 0) own.colour = colour_of(label);
      uint8_t* pixel = canvas.at<uint8_t>(y, x);
      for (int c = 0; c < 3; ++c) pixel[c] = static_cast<uint8_t>((pixel[c] + own.colour[c]) / 2);
    }
  }
  // The list leaves out specks, and ends before it would cover half of the picture's height.
  Painter painter(canvas);
  int64_t top = 0;
  for (const auto& [label, own] : seen) {
    if (own.pixels * 1000 < canvas.height * canvas.width) continue;
    if (2 * (top + painter.tag_height()) > canvas.height) break;
    painter.tag(0, top, name_of_class(names, label), own.colour);
    top += painter.tag_height();
  }
}

}  // namespace

Image to_canvas(const Image& image) {
  Image canvas = Image::zeros(image.height, image.width, 3, DType::u8);
  image.visit([&]<class T>(T) {
    const std::span<const T> values(image.at<T>(0), image.height * image.width * image.channels);
    float black = 0, white = image.dtype == DType::u8 ? 255 : 0;
    for (size_t i = 0; image.dtype != DType::u8 && i < values.size(); ++i) {
      if (!std::isfinite(static_cast<float>(values[i]))) continue;
      black = std::min<float>(black, values[i]);
      white = std::max<float>(white, values[i]);
    }
    const float gain = white > black ? 255 / (white - black) : 0;
    const std::span<uint8_t> out = canvas.pixels.as<uint8_t>();
    for (size_t i = 0; i < out.size(); ++i) {
      const float level =
          (static_cast<float>(values[image.channels == 3 ? i : i / 3]) - black) * gain;
      out[i] = std::isfinite(level) ? to_pixel<uint8_t>(level) : 0;
    }
  });
  return canvas;
}

void draw_finding(const Findings& finding, const ClassNames& names, Image& canvas) {
  if (!finding.classes.empty()) draw_classes(finding, names, canvas);
  draw_boxes(finding, names, canvas);
}

}  // namespace lamina::core
