// The second half of decoding a detector: boxes for the candidates that TopScores found, and
// non-maximum suppression within each class.
//
// Candidates are taken from the best down, and a box is fetched and decoded only when its turn
// comes. So the work follows the number of objects, and not the size of the heads.
#include "box_coding.hpp"
#include "lamina/untyped.hpp"

namespace lamina::detection {
namespace {

// Each level of the detector gives three inputs: the two lists of TopScores, and its boxes as
// [rows, columns, anchors, values]. For each level, `grids` has the x and y of the first cell's
// anchors and the steps in x and y, and `anchors` has a width and a height for each anchor of a
// cell. Instead, a detector of one level may list all its anchors in a fourth input, as centre x,
// centre y, width and height.
//
// The output has a row for each detection, the best first: left, top, right, bottom, score, class.
class DecodeBoxes {
 public:
  static constexpr Id id{"lamina", "DecodeBoxes"};
  static constexpr Kernel f32{};
  static constexpr const char* examples[] = {
      "f32[4] = {0.9,0.8,0.5,0}, i32[4] = {3,7,20,-1}, f32[3,4,2,4], f32[2] = {0.7,0.6}, "
      "i32[2] = {1,0}, f32[2,2,1,4]; coding=\"yolov5\" classes=2 grids=[0,0,8,8,0,0,16,16] "
      "anchors=[10,13,16,30,33,23] iou_threshold=0.3 max_detections=4",
      "f32[3] = {0.9,0.8,0.5}, i32[3] = {0,1,5}, i16[2,3,1,32]; coding=\"distances\" classes=1 "
      "grids=[4,4,8,8] anchors=[8,8] iou_threshold=0.6 max_detections=5",
      "f32[3] = {0.9,0.8,0.5}, i32[3] = {4,1,29}, f32[1,10,1,4], const f32[10,4] in 5..50; "
      "classes=3 "
      "y_first=1 divisors=[10,10,5,5] first_class=-1 iou_threshold=0.5 max_detections=2"};

  explicit DecodeBoxes(const Node& node)
      : coding_(node),
        classes_(node.attribute<int64_t>("classes")),
        first_class_(node.attribute<float>("first_class", 0)),
        most_overlap_(node.attribute<float>("iou_threshold")),
        most_candidates_(node.attribute("top_k", INT64_MAX)),
        most_detections_(node.attribute<int64_t>("max_detections")),
        has_table_(node.input_count() == 4) {
    const int levels = node.input_count() / 3;
    require(levels > 0 && levels <= most_levels && (has_table_ || node.input_count() % 3 == 0),
            "it takes three inputs for each of 1 to ", most_levels, " levels");
    require(classes_ > 0 && most_detections_ > 0 && most_detections_ <= 1 << 20,
            "classes must be above 0, and max_detections from 1 to 2^20");
    int64_t anchors = 0;
    for (int first = 0; first < 3 * levels; first += 3) {
      const Tensor scores = node.input(first), indices = node.input(first + 1);
      const Tensor boxes = node.input(first + 2);
      levels_.push_back({HeadValues(boxes), boxes.shape(), anchors});
      require(scores.dtype() == DType::f32 && indices.dtype() == DType::i32 && scores.rank() == 1 &&
                  indices.shape() == scores.shape(),
              "inputs ", first, " and ", first + 1, " must be lists of float32 and of int32");
      require(coding_.takes(boxes.dim(3)), "this coding has no boxes of ", boxes.dim(3), " values");
      anchors += boxes.dim(2);
    }
    if (has_table_) {
      const Dims wanted{levels_[0].shape.slice(0, 3).product(), 4};
      require(node.input(3).dtype() == DType::f32 && node.input(3).shape() == wanted,
              "the anchors must be float32 ", wanted);
      return;
    }
    grids_ = node.attribute<std::vector<float>>("grids");
    sizes_ = node.attribute<std::vector<float>>("anchors");
    require(std::ssize(grids_) == 4 * levels && std::ssize(sizes_) == 2 * anchors,
            "grids must have ", 4 * levels, " numbers, and anchors ", 2 * anchors);
  }

  void shape(Shapes& outputs) const {
    outputs.set_bounded(0, DType::f32, {most_detections_, 6}, 0);
  }
  void dataflow(Dataflow& flow) const {
    Pass& only = flow.pass({}).writes(0);
    for (int first = 0; first < 3 * std::ssize(levels_); first += 3) {
      only.reads(first).reads(first + 1).fetches(first + 2);
    }
    if (has_table_) only.fetches(3);
  }
  void scratch(Scratch& scratch) const {
    int64_t values = 0;
    for (const Level& level : levels_) values = std::max(values, level.shape[3]);
    scratch.add<float>(values);
  }

  void run(const Tile& tile) const {
    const View<float> rows = tile.output();
    for_each_element([](float& value) { value = 0; }, rows);
    int64_t taken[most_levels] = {}, count = 0;
    for (int64_t turn = 0; turn < most_candidates_ && count < most_detections_; ++turn) {
      const int level = level_of_best(tile, taken);
      if (level < 0) break;
      const float score = tile.input(3 * level)(taken[level]);
      const int64_t index = tile.input<int32_t>(3 * level + 1)(taken[level]++);
      const Corners box = decode(tile, level, index / classes_);
      const float label = static_cast<float>(index % classes_) + first_class_;
      if (!std::isfinite(box.area()) || is_hidden(box, label, rows, count)) continue;
      int column = 0;
      for (const float value : {box.left, box.top, box.right, box.bottom, score, label}) {
        rows(count, column++) = value;
      }
      ++count;
    }
    tile.set_real_extent(count);
  }

 private:
  static constexpr int most_levels = 16;

  struct Level {
    HeadValues values;
    Dims shape;
    int64_t first_anchor;
  };

  // Returns the level whose next candidate is the best, or -1 if all lists have ended.
  int level_of_best(const Tile& tile, const int64_t* taken) const {
    int best = -1;
    float highest = 0;
    for (int level = 0; level < std::ssize(levels_); ++level) {
      const View<const int32_t> indices = tile.input<int32_t>(3 * level + 1);
      if (taken[level] == indices.extent(0) || indices(taken[level]) < 0) continue;
      const float score = tile.input(3 * level)(taken[level]);
      if (best >= 0 && !(score > highest)) continue;
      best = level;
      highest = score;
    }
    return best;
  }

  Corners decode(const Tile& tile, int index, int64_t anchor) const {
    const Level& level = levels_[index];
    const int64_t cell = anchor / level.shape[2], in_cell = anchor % level.shape[2];
    const int64_t row = cell / level.shape[1], column = cell % level.shape[1];
    require(row < level.shape[0], "a candidate lies outside the boxes ", level.shape);

    const auto anchor_axis = [&](int axis, int64_t place) -> AnchorAxis {
      if (has_table_) {
        const View<const float> listed(fetch_box(tile, 3, {anchor, 0}, {1, 4}));
        return {listed(0, axis), listed(0, axis + 2), 1};
      }
      const float origin = grids_[4 * index + axis], step = grids_[4 * index + axis + 2];
      return {origin + static_cast<float>(place) * step,
              sizes_[2 * (level.first_anchor + in_cell) + axis], step};
    };
    const AnchorAxis x = anchor_axis(0, column), y = anchor_axis(1, row);
    const lamina_view box =
        fetch_box(tile, 3 * index + 2, {row, column, in_cell, 0}, {1, 1, 1, level.shape[3]});
    const auto value = [&](int64_t i) {
      return level.values.real(level.values.stored(box, i * box.stride[3]));
    };
    return coding_.decode(value, level.shape[3], x, y);
  }

  bool is_hidden(const Corners& box, float label, const View<float>& rows, int64_t count) const {
    for (int64_t i = 0; i < count; ++i) {
      if (rows(i, 5) != label) continue;
      if (overlap({rows(i, 1), rows(i, 0), rows(i, 3), rows(i, 2)}, box) > most_overlap_)
        return true;
    }
    return false;
  }

  BoxCoding coding_;
  int64_t classes_;
  float first_class_, most_overlap_;
  int64_t most_candidates_, most_detections_;
  bool has_table_;
  std::vector<Level> levels_;
  std::vector<float> grids_, sizes_;
};

}  // namespace

LAMINA_REGISTER(DecodeBoxes)

}  // namespace lamina::detection
