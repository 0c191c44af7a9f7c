// The layer that makes a network's input of a camera's frame. It decodes the colours, crops, scales
// and pads, and rounds the result to bytes, which are the image that the network would otherwise be
// given. Then it looks each byte up in a table, which holds the mean and the scale. Quantizing the
// layer only quantizes that table.
//
// Which part of the frame a tile needs depends on the crop, which the application may change for
// each run. So the planes are fetched, a row at a time, and rows without a weight are never read.
#include <cstring>

#include "camera/axis.hpp"
#include "camera/colours.hpp"
#include "camera/plane_reader.hpp"
#include "lamina/plugin.hpp"

namespace lamina::camera {
namespace {

enum FrameInput { table_input, placement_input, first_plane };

enum FrameScratch {
  row_firsts,
  row_weights,
  column_firsts,
  column_weights,
  real_weights,
  line_levels,
  row_bytes,
  arranged_tables,
  first_plane_rows
};

// What the attributes and the operands' shapes say.
struct FrameSettings {
  explicit FrameSettings(const Node& node)
      : size(checked_size(node)),
        colours(node, first_plane, size[0]),
        filter(filter_named(node.attribute("filter", "bilinear"))) {
    const Dims frame = node.input(first_plane).shape();
    require(is_side(frame[1]) && is_side(frame[2]), "frames cannot be ", frame[2], "x", frame[1]);
    const int64_t pixel = node.attribute<int64_t>("pad", 0);
    require(pixel >= 0 && pixel <= 255, "the padding is a pixel from 0 to 255, not ", pixel);
    pad = static_cast<uint8_t>(pixel);

    const double step = std::max(static_cast<double>(frame[1]) / static_cast<double>(size[1]),
                                 static_cast<double>(frame[2]) / static_cast<double>(size[2]));
    // Beyond this, the rounding errors of so many small weights could add up to a level.
    constexpr double most_averaged = 64;
    require(
        filter == ImageFilter::bilinear || filter == ImageFilter::nearest || step <= most_averaged,
        "only the bilinear and nearest filters shrink a frame by more than ", most_averaged,
        " times, and this one shrinks by ", step);
    // A letterbox rounds the shorter side of a thin crop, at worst from nearly 1.5 pixels to 1.
    const double most_step = 1.5 * step;
    const int64_t most_taps = round_up(Resampling::most_taps(filter, most_step), 2);
    rows = {frame[1], most_step, most_taps};
    columns = {frame[2], most_step, most_taps};
    usual_step = step;
  }

  // Lines have room for the taps that follow the last pixel, whose weights are 0.
  int64_t line_pitch(int64_t width) const {
    return round_up(columns.most_span(width) + columns.most_taps, vector_pixels) + vector_pixels;
  }
  static int64_t byte_pitch(int64_t width) {
    return round_up(width, vector_pixels) + vector_pixels;
  }

  Dims size;  // The output's channels, height and width.
  Colours colours;
  ImageFilter filter;
  uint8_t pad = 0;
  AxisLimits rows, columns;
  double usual_step = 1;

 private:
  static bool is_side(int64_t extent) { return extent > 0 && extent <= 1 << 16; }

  static Dims checked_size(const Node& node) {
    const Dims given = node.attribute<Dims>("size");
    require(given.size() == 3 && (given[0] == 1 || given[0] == 3) && is_side(given[1]) &&
                is_side(given[2]),
            "the size must be 1 or 3 channels, a height and a width, not ", given);
    return given;
  }

  static ImageFilter filter_named(const std::string& name) {
    constexpr std::string_view names[] = {"antialias", "bilinear", "nearest", "area", "bicubic"};
    const auto* found = std::find(std::begin(names), std::end(names), name);
    require(found != std::end(names), "there is no filter \"", name, "\"");
    return static_cast<ImageFilter>(found - names);
  }
};

// Turns rows of bytes into rows of a tile's output.
class RowWriter {
 public:
  RowWriter(const FrameSettings& settings, const Tile& tile)
      : kernels_(micro_kernels_for(tile.isa())),
        table_(tile.input<std::byte>(table_input).abi()),
        y_(tile.output<std::byte>().abi()) {
    require(y_.dtype == table_.dtype, "the output is ", DType{y_.dtype}, ", but the table holds ",
            DType{table_.dtype});
    for (int64_t c = 0; c < y_.extent[1]; ++c) {
      bytes_[c] = tile.scratch<uint8_t>(row_bytes) +
                  settings.colours.line_of(c) * FrameSettings::byte_pitch(y_.extent[3]);
      if (size_of(DType{y_.dtype}) > 1 || is_identity(entries<uint8_t>(c))) continue;
      uint8_t* arranged = tile.scratch<uint8_t>(arranged_tables) + 256 * table_row(c);
      if (c == table_row(c)) kernels_.arrange_table(entries<uint8_t>(c), arranged);
      arranged_[c] = arranged;
    }
  }

  void write(int64_t image, int64_t row) const {
    const int64_t offset = image * y_.stride[0] + row * y_.stride[2];
    switch (size_of(DType{y_.dtype})) {
      case 1:
        return kernels_.store(bytes_, arranged_,
                              {static_cast<uint8_t*>(y_.data) + offset, y_.extent[3], y_.extent[1],
                               y_.stride[3], y_.stride[1]});
      case 2: return write_wide<int16_t>(offset);
      case 4: return write_wide<int32_t>(offset);
      default: return write_wide<int64_t>(offset);
    }
  }

 private:
  int64_t table_row(int64_t channel) const { return table_.extent[0] == 1 ? 0 : channel; }
  template <class T>
  const T* entries(int64_t channel) const {
    return static_cast<const T*>(table_.data) + table_row(channel) * table_.stride[0];
  }
  static bool is_identity(const uint8_t* table) {
    int differences = 0;
    for (int pixel = 0; pixel < 256; ++pixel) differences |= table[pixel] ^ pixel;
    return differences == 0;
  }

  // T only has the size of the elements.
  template <class T>
  void write_wide(int64_t offset) const {
    const int64_t width = y_.extent[3], stride = y_.stride[3];
    for (int64_t c = 0; c < y_.extent[1]; ++c) {
      const T* table = entries<T>(c);
      const uint8_t* pixels = bytes_[c];
      T* to = static_cast<T*>(y_.data) + offset + c * y_.stride[1];
      for (int64_t x = 0; x < width; ++x)
        std::memcpy(to + x * stride, table + pixels[x], sizeof(T));
    }
  }

  const MicroKernels& kernels_;
  lamina_view table_, y_;
  PerChannel bytes_{}, arranged_{};
};

// One call of the kernel. The tile's axes are the images, the rows and the columns.
class TileReader {
 public:
  TileReader(const FrameSettings& settings, const Tile& tile)
      : settings_(settings),
        tile_(tile),
        kernels_(micro_kernels_for(tile.isa())),
        down_(tile.input<int64_t>(placement_input), 0, settings.rows),
        across_(tile.input<int64_t>(placement_input), 1, settings.columns),
        rows_(taps_of(down_, 1, row_firsts, tile.extent(1))),
        columns_(taps_of(across_, 2, column_firsts, round_up(tile.extent(2), vector_pixels))),
        lines_{tile.scratch<int16_t>(line_levels), settings.line_pitch(tile.extent(2))},
        writer_(settings, tile) {
    if (columns_.count == 0) return;
    columns_.address_lines(settings.colours.is_yuv ? 2 : 1);
    require(span() <= settings.columns.most_span(tile.extent(2)), "a row outgrows its buffer");
  }

  void read(int64_t image) {
    const int64_t count = columns_.count == 0 ? 0 : rows_.count;
    if (count > 0) open_planes(image);
    for (int64_t y = 0; y < tile_.extent(1); ++y) {
      const int64_t row = y - rows_.skipped;
      const bool is_picture = row >= 0 && row < count;
      if (is_picture) blend_rows(row);
      make_bytes(is_picture ? columns_.count : 0);
      writer_.write(image, y);
    }
  }

 private:
  AxisTaps taps_of(const AxisPlacement& along, int axis, int scratch, int64_t pitch) const {
    const bool enlarges = down_.resized > down_.size || across_.resized > across_.size;
    return {along,
            {settings_.filter, along.size, along.resized, enlarges},
            tile_.begin(axis),
            tile_.extent(axis),
            {tile_.scratch<int32_t>(scratch), tile_.scratch<int16_t>(scratch + 1), pitch,
             settings_.rows.most_taps / 2},
            tile_.scratch<float>(real_weights)};
  }
  int64_t span() const { return columns_.end - columns_.begin; }
  int64_t divisor_of(int plane) const { return settings_.colours.is_halved(plane) ? 2 : 1; }

  void open_planes(int64_t image) {
    for (int plane = 0; plane < settings_.colours.plane_count; ++plane) {
      planes_[plane] = {tile_,
                        first_plane + plane,
                        tile_.begin(0) + image,
                        columns_.begin / divisor_of(plane),
                        span() / divisor_of(plane),
                        tile_.scratch<uint8_t>(first_plane_rows + plane)};
    }
    request(rows_.taps.first[0]);
  }
  void request(int64_t row) {
    for (int plane = 0; plane < settings_.colours.plane_count; ++plane)
      planes_[plane].request(row / divisor_of(plane));
  }

  // Fills the lines for a row of the picture. Its first tap has been requested already.
  void blend_rows(int64_t row) {
    const TapTable& taps = rows_.taps;
    for (int64_t tap = 0, next = 0; tap < 2 * taps.pairs; tap = next) {
      FrameRow bytes{};
      for (int plane = 0; plane < settings_.colours.plane_count; ++plane)
        bytes[plane] = planes_[plane].take((taps.first[row] + tap) / divisor_of(plane));
      for (++next; next < 2 * taps.pairs && taps.weight(row, next) == 0;) ++next;
      if (next < 2 * taps.pairs) {
        request(taps.first[row] + next);
      } else if (row + 1 < rows_.count) {
        request(taps.first[row + 1]);
      }
      kernels_.add_row(settings_.colours.decoding, bytes, span(), taps.weight(row, tap), tap == 0,
                       lines_);
    }
  }

  // Makes a row of bytes for each line, with `count` pixels of it and padding around them.
  void make_bytes(int64_t count) const {
    const int64_t width = tile_.extent(2), skipped = columns_.skipped;
    const int line_count = settings_.colours.decoding.lines;
    const ColourRows<uint8_t> picture{tile_.scratch<uint8_t>(row_bytes) + skipped,
                                      FrameSettings::byte_pitch(width)};
    const bool is_scaled = across_.resized != across_.size;
    if (is_scaled) kernels_.spread(lines_, line_count, columns_.taps, count, picture);
    for (int line = 0; line < line_count; ++line) {
      if (!is_scaled) kernels_.round(lines_[line] + columns_.taps.first[0], count, picture[line]);
      std::memset(picture[line] - skipped, settings_.pad, skipped);
      std::memset(picture[line] + count, settings_.pad, width - skipped - count);
    }
  }

  const FrameSettings& settings_;
  const Tile& tile_;
  const MicroKernels& kernels_;
  const AxisPlacement down_, across_;
  AxisTaps rows_, columns_;
  const Lines lines_;
  const RowWriter writer_;
  PlaneReader planes_[3];
};

// The inputs are the table, the placement and the planes. The table has 256 entries for all
// channels or for each, of the output's type.
class ReadFrame {
 public:
  static constexpr Id id{"lamina", "ReadFrame"};
  static constexpr Kernel f32{};
  static constexpr const char* examples[] = {
      "const f32[3,256], i64[2,4] = {0,30,11,2, 0,200,70,0}, u8[2,30,200,1] in 0..255, "
      "u8[2,15,100,2] in 0..255; format=\"nv12\" size=[3,15,70] pad=114 channels=\"bgr\"",
      "const f32[1,256], i64[2,4] = {1,5,9,-1, 3,7,12,1}, u8[1,6,10,1] in 0..255, "
      "u8[1,3,5,2] in 0..255; format=\"nv21\" size=[3,7,14] matrix=\"bt709\" range=\"full\"",
      "const f32[1,256], i64[2,4] = {0,26,6,0, 1,75,20,0}, u8[1,26,78,1] in 0..255, "
      "u8[1,13,39,1] in 0..255, u8[1,13,39,1] in 0..255; format=\"i420\" size=[3,6,20] "
      "filter=\"antialias\"",
      "const f32[3,256], i64[2,4] = {2,5,5,0, 3,67,67,0}, u8[1,7,70,2] in 0..255; "
      "format=\"yuyv\" size=[3,5,67]",
      "const f32[1,256], i64[2,4] = {0,9,4,0, 0,40,17,0}, u8[1,9,40,2] in 0..255; "
      "format=\"uyvy\" size=[1,4,17] filter=\"area\"",
      "const f32[3,256], i64[2,4] = {0,9,13,0, 0,45,31,-2}, u8[1,9,45,3] in 0..255; "
      "format=\"rgb\" size=[3,13,27] filter=\"bicubic\"",
      "const i8[1,256], i64[2,4] = {0,8,5,0, 0,37,9,0}, u8[1,8,37,4] in 0..255; "
      "format=\"bgra\" size=[3,5,9] channels=\"gray\" filter=\"nearest\"",
      "const f32[3,256], i64[2,4] = {0,4,6,0, 0,35,66,0}, u8[1,4,35,1] in 0..255, "
      "u8[1,4,35,1] in 0..255, u8[1,4,35,1] in 0..255; format=\"planar\" size=[3,6,66]",
      "const f32[1,256], i64[2,4] = {0,4,2,0, 0,300,19,0}, u8[1,4,300,4] in 0..255; "
      "format=\"rgba\" size=[3,2,19]",
      "const f32[1,256], i64[2,4] = {0,6,3,0, 0,8,5,0}, u8[1,6,8,1] in 0..255; "
      "format=\"planar\" size=[1,3,5]",
  };

  explicit ReadFrame(const Node& node) : node_(node), settings_(node) {
    const Tensor table = node.input(table_input), placement = node.input(placement_input);
    require(table.shape() == Dims{1, 256} || table.shape() == Dims{settings_.size[0], 256},
            "the table must have 256 entries for all channels or for each, but is ", table.shape());
    require(placement.dtype() == DType::i64 && placement.shape() == Dims{2, 4},
            "the placement must be int64 [2, 4]");
  }

  void shape(Shapes& outputs) const {
    const Dims& size = settings_.size;
    outputs.set(0, table().dtype(), {batch(), size[0], size[1], size[2]});
  }
  void quantization(Roles& roles) const {
    if (table().dtype() == DType::f32) {
      roles.activation(table_input).same_scale();
    } else {
      roles.stay_f32();
    }
  }
  void traits(Traits& traits) const {
    traits.reads_frame(placement_input)
        .input_layout(table_input, Strides::needed, {0, 1})
        .output_layout(0, Strides::preferred, channels_last(4));
  }

  void dataflow(Dataflow& flow) const {
    Pass& pass = flow.pass({batch(), settings_.size[1], settings_.size[2]})
                     .reads(table_input)
                     .reads(placement_input)
                     .writes(0, {same(0), whole(), same(1), same(2)});
    for (int plane = 0; plane < settings_.colours.plane_count; ++plane)
      pass.fetches(first_plane + plane);
  }

  void scratch(Scratch& scratch) const {
    const Colours& colours = settings_.colours;
    const int64_t width = scratch.extent(2), taps = settings_.rows.most_taps;
    for (const int64_t pixels : {scratch.extent(1), round_up(width, vector_pixels)}) {
      scratch.add<int32_t>(pixels);
      scratch.add<int16_t>(pixels * taps);
    }
    scratch.add<float>(taps);
    scratch.add<int16_t>(colours.decoding.lines * settings_.line_pitch(width));
    scratch.add<uint8_t>(colours.decoding.lines * FrameSettings::byte_pitch(width));
    scratch.add<uint8_t>(table().count());
    for (int plane = 0; plane < colours.plane_count; ++plane)
      scratch.add<uint8_t>(2 * bytes_of_span(plane, settings_.columns.most_span(width)));
  }

  // The estimate is for the whole frame. Each tile finds its own taps, and the columns at its edges
  // fill a whole vector, so narrow tiles cost more.
  Cost cost(int, const Dims& extents) const {
    constexpr int64_t per_level = 4, per_tap = 2, per_weight = 64;
    const double step = settings_.usual_step;
    const int64_t taps = std::max<int64_t>(Resampling::most_taps(settings_.filter, step) - 2, 1);
    const int64_t width = extents[2];
    const auto span = static_cast<int64_t>(static_cast<double>(width) * step);
    const int64_t frame_rows = extents[0] * extents[1] * taps;
    const int64_t per_row = per_level * (span + vector_pixels) + per_tap * width;
    const int64_t fetches = frame_rows * settings_.colours.plane_count;
    int64_t bytes = 0;
    for (int plane = 0; plane < settings_.colours.plane_count; ++plane)
      bytes += frame_rows * bytes_of_span(plane, span);
    return {.operations = frame_rows * settings_.colours.decoding.lines * per_row +
                          (extents[1] + width) * taps * per_weight,
            .transfers = fetches,
            .boxes = fetches,
            .transfer_bytes = bytes};
  }

  void run(const Tile& tile) const {
    TileReader reader(settings_, tile);
    for (int64_t image = 0; image < tile.extent(0); ++image) reader.read(image);
  }
  void run_int8(const Tile& tile) const { run(tile); }
  void run_int16(const Tile& tile) const { run(tile); }

 private:
  Tensor table() const { return node_.input(table_input); }
  int64_t batch() const { return node_.input(first_plane).dim(0); }
  // The bytes that a plane has for so many pixels of a row of the frame.
  int64_t bytes_of_span(int plane, int64_t pixels) const {
    const int64_t columns = settings_.colours.is_halved(plane) ? pixels / 2 : pixels;
    return columns * node_.input(first_plane + plane).dim(3);
  }

  Node node_;
  FrameSettings settings_;
};

}  // namespace

LAMINA_REGISTER(ReadFrame)

}  // namespace lamina::camera
