#include "camera/colours.hpp"

#include <algorithm>

#include "lamina/arithmetic.hpp"

namespace lamina::camera {
namespace {

struct PixelFormat {
  std::string_view name;
  Packing packing;
  bool is_blue_first;                   // In YUV, blue is first where U is.
  std::array<int64_t, 3> column_bytes;  // Of each plane, or 0.
};

constexpr PixelFormat pixel_formats[] = {
    {"planar", Packing::planar, false, {1, 1, 1}},
    {"rgb", Packing::rgb, false, {3}},
    {"bgr", Packing::rgb, true, {3}},
    {"rgba", Packing::rgba, false, {4}},
    {"bgra", Packing::rgba, true, {4}},
    {"nv12", Packing::semi_planar, true, {1, 2}},
    {"nv21", Packing::semi_planar, false, {1, 2}},
    {"i420", Packing::planar_chroma, true, {1, 1, 1}},
    {"yuyv", Packing::yuyv, true, {2}},
    {"uyvy", Packing::uyvy, true, {2}},
};

int16_t fixed_point(double value, int fraction_bits) {
  return Grid<int16_t>().round(static_cast<float>(value * (1 << fraction_bits)));
}

// Sets the gains from the shares of red and blue in luma, by which ITU-R BT.601 and BT.709 define
// their matrices.
void set_yuv_gains(Decoding& decoding, const Node& node, bool is_blue_first) {
  const std::string matrix = node.attribute("matrix", "bt601");
  const std::string range = node.attribute("range", "limited");
  require(matrix == "bt601" || matrix == "bt709", "the matrix is bt601 or bt709, not ", matrix);
  require(range == "limited" || range == "full", "the range is limited or full, not ", range);
  const bool is_full = range == "full";
  decoding.black = is_full ? 0 : 16;
  decoding.luma_gain = fixed_point(is_full ? 1 : 255.0 / 219, 14);
  if (decoding.lines == 1) return;

  const double red = matrix == "bt601" ? 0.299 : 0.2126, blue = matrix == "bt601" ? 0.114 : 0.0722;
  for (const int chroma : {0, 1}) {
    const double share = (chroma == 0) == is_blue_first ? blue : red;
    const double gain = 2 * (1 - share) * (is_full ? 1 : 255.0 / 224);
    decoding.chroma_gains[chroma] = fixed_point(gain, 13);
    decoding.green_gains[chroma] = fixed_point(-gain * share / (1 - red - blue), 13);
  }
}

}  // namespace

Colours::Colours(const Node& node, int first_plane, int64_t channels) {
  const auto name = node.attribute<std::string>("format");
  const auto* format = std::find_if(std::begin(pixel_formats), std::end(pixel_formats),
                                    [&](const PixelFormat& each) { return each.name == name; });
  require(format != std::end(pixel_formats), "there is no format \"", name, "\"");
  const std::string order = node.attribute("channels", "rgb");
  require(order == "rgb" || order == "bgr" || order == "gray",
          "the channels are rgb, bgr or gray, not ", order);

  // The planes of a planar frame are the network's channels already.
  const bool is_planar = format->packing == Packing::planar;
  is_yuv = format->packing >= Packing::semi_planar;
  is_reversed = !is_planar && format->is_blue_first != (order == "bgr");
  decoding.lines = channels == 1 || (order == "gray" && !is_planar) ? 1 : 3;
  const bool has_luma_plane = format->column_bytes[0] == 1;
  decoding.packing = decoding.lines == 1 && has_luma_plane ? Packing::luma : format->packing;
  decoding.grey_weights = {9798, 19235, 3735};  // BT.601's shares of red, green and blue.
  if (format->is_blue_first) std::swap(decoding.grey_weights[0], decoding.grey_weights[2]);
  if (is_yuv) set_yuv_gains(decoding, node, format->is_blue_first);
  while (decoding.packing != Packing::luma && plane_count < 3 &&
         format->column_bytes[plane_count] > 0) {
    ++plane_count;
  }

  const Dims frame = node.input(first_plane).shape();
  require(frame.size() == 4, "a plane has 4 axes, but the first is ", frame);
  require(!is_yuv || (frame[2] % 2 == 0 && (!has_luma_plane || frame[1] % 2 == 0)), name,
          " frames cannot be ", frame[2], "x", frame[1]);
  for (int index = 0; index < plane_count; ++index) {
    const Tensor plane = node.input(first_plane + index);
    const int64_t divisor = is_halved(index) ? 2 : 1;
    const Dims wanted{frame[0], frame[1] / divisor, frame[2] / divisor,
                      format->column_bytes[index]};
    require(plane.dtype() == DType::u8 && plane.shape() == wanted, "plane ", index, " of ", name,
            " frames must be uint8 ", wanted, ", but is ", plane.dtype(), " ", plane.shape());
  }
}

}  // namespace lamina::camera
