#include "lamina/plugin.hpp"
#include "lamina/untyped.hpp"

namespace lamina::camera {
namespace {

// Cuts each frame of a batch into its planes, which lie one after the other. The attribute "shapes"
// has the rows, the columns and the bytes of a column for each output. In front of a model this
// view never runs: its outputs are the application's own planes.
class Planes {
 public:
  static constexpr Id id{"lamina", "Planes"};
  static constexpr Kernel f32{};
  static constexpr const char* examples[] = {
      "u8[2,9,8] in 0..255; shapes=[6,8,1,3,4,2] @outputs=2",
      "u8[1,9,10] in 0..255; shapes=[6,10,1,3,5,1,3,5,1] @outputs=3",
  };

  explicit Planes(const Node& node) : frames_(node.input(0)) {
    require(frames_.dtype() == DType::u8 && frames_.rank() > 1 && frames_.count() > 0,
            "the input must be a batch of uint8 frames");
    const auto shapes = node.attribute<std::vector<int64_t>>("shapes");
    require(std::ssize(shapes) == 3 * node.output_count(), "each output needs three extents");
    int64_t left = frame_bytes();
    for (size_t i = 0; i < shapes.size(); i += 3) {
      const Dims plane{shapes[i], shapes[i + 1], shapes[i + 2]};
      require(plane[0] > 0 && plane[1] > 0 && plane[2] > 0 && plane.product() <= left,
              "the frames ", frames_.shape(), " have no room for a plane of ", plane);
      planes_.push_back({{frames_.dim(0), plane[0], plane[1], plane[2]}, frame_bytes() - left});
      left -= plane.product();
    }
  }

  void shape(Shapes& outputs) const {
    for (int i = 0; i < std::ssize(planes_); ++i) outputs.set(i, DType::u8, planes_[i].shape);
  }
  void traits(Traits& traits) const {
    traits.input_layout(0, Strides::dense, Dims::iota(frames_.rank()));
    for (int i = 0; i < std::ssize(planes_); ++i) {
      const Part& plane = planes_[i];
      traits.output_layout(i, Strides::dense, Dims::iota(4));
      traits.view(
          i, IndexMap(plane.offset).then(frames_.dim(0), frame_bytes()).then(plane.bytes(), 1));
    }
  }

  void run(const Tile& tile) const {
    const View<const uint8_t> frames = tile.input<uint8_t>();
    for (int i = 0; i < std::ssize(planes_); ++i) {
      if (!tile.has_output(i)) continue;
      const View<uint8_t> plane = tile.output<uint8_t>(i);
      for (int64_t n = 0; n < frames.extent(0); ++n)
        std::memcpy(&plane(n), &frames(n) + planes_[i].offset, planes_[i].bytes());
    }
  }

 private:
  struct Part {
    Dims shape;
    int64_t offset;

    int64_t bytes() const { return shape.slice(1).product(); }
  };

  int64_t frame_bytes() const { return frames_.count() / frames_.dim(0); }

  Tensor frames_;
  std::vector<Part> planes_;
};

}  // namespace

LAMINA_REGISTER(Planes)

}  // namespace lamina::camera
