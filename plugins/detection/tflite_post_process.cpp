#include "lamina/elementary.hpp"
#include "lamina/exact.hpp"
#include "lamina/kernels/suppression.hpp"
#include "lamina/plugin.hpp"

namespace lamina::detection {
namespace {

// The end of an SSD from TensorFlow's object detection API: decodes boxes against their anchors and
// suppresses overlaps, for all classes at once or, with use_regular_nms, for each on its own. The
// outputs are boxes, classes, scores, and how many are real; the rest are zero.
class DetectionPostProcess {
 public:
  static constexpr Id id{"tflite", "TFLite_Detection_PostProcess"};
  static constexpr const char* examples[] = {
      "f32[1,40,4], f32[1,40,4], const f32[40,4] in 0.1..1; max_detections=6 num_classes=3 "
      "nms_score_threshold=0.2 nms_iou_threshold=0.5 y_scale=10 x_scale=10 h_scale=5 w_scale=5 "
      "@outputs=4",
      "f32[1,40,4], f32[1,40,3], const f32[40,4] in 0.1..1; max_detections=6 num_classes=3 "
      "nms_score_threshold=0.2 nms_iou_threshold=0.5 y_scale=10 x_scale=10 h_scale=5 w_scale=5 "
      "use_regular_nms=1 detections_per_class=3 @outputs=4"};

  explicit DetectionPostProcess(const Node& node)
      : anchors_(node.input(2).dim(0)),
        classes_(node.attribute<int64_t>("num_classes")),
        background_(node.input(1).dim(-1) - std::max<int64_t>(classes_, 0)),
        detections_(node.attribute<int64_t>("max_detections")),
        labels_(node.attribute<int64_t>("max_classes_per_detection", 1)),
        per_class_(node.attribute<int64_t>("detections_per_class", 100)),
        regular_(node.attribute("use_regular_nms", false)),
        least_score_(node.attribute<float>("nms_score_threshold")),
        most_overlap_(node.attribute<float>("nms_iou_threshold")),
        scales_{node.attribute<float>("y_scale"), node.attribute<float>("x_scale"),
                node.attribute<float>("h_scale"), node.attribute<float>("w_scale")} {
    const Dims boxes = node.input(0).shape(), scores = node.input(1).shape();
    require(boxes.size() == 3 && boxes[2] >= 4 && boxes.slice(0, 2) == Dims{1, anchors_} &&
                scores.size() == 3 && scores.slice(0, 2) == Dims{1, anchors_} &&
                node.input(2).shape() == Dims{anchors_, 4},
            "boxes ", boxes, ", scores ", scores, " and anchors ", node.input(2).shape(),
            " must be [1, N, 4], [1, N, classes] and [N, 4]");
    for (const int i : {0, 1, 2}) {
      require(node.input(i).dtype() == DType::f32, "input ", i, " must be float32");
    }
    require(classes_ > 0 && (background_ == 0 || background_ == 1), "num_classes is ", classes_,
            ", but the scores are ", scores);
    require(scores.product() <= INT32_MAX, "there may be at most 2^31 scores");
    require(detections_ > 0 && labels_ > 0 && Dims{detections_, labels_}.product() <= 1 << 24,
            "max_detections times max_classes_per_detection must be from 1 to 2^24");
  }

  void shape(Shapes& outputs) const {
    const int64_t rows = detections_ * labels_;
    outputs.set(0, DType::f32, {1, rows, 4});
    outputs.set(1, DType::f32, {1, rows});
    outputs.set(2, DType::f32, {1, rows});
    outputs.set(3, DType::f32, {1});
  }
  void scratch(Scratch& scratch) const {
    scratch.add<Corners>(anchors_);
    scratch.add<Candidate>(anchors_);
    scratch.add<Candidate>(regular_ ? detections_ + anchors_ : classes_);
  }

  void run(const Tile& tile) const {
    for (const int i : {0, 1, 2}) for_each_element([](float& y) { y = 0; }, tile.output(i));
    decode(tile);
    tile.output(3)() = static_cast<float>(regular_ ? select_per_class(tile) : select_jointly(tile));
  }

 private:
  void decode(const Tile& tile) const {
    const View<const float> codes = tile.input(0), anchors = tile.input(2);
    const auto exp = [](float x) { return static_cast<float>(elementary::exp(x)); };
    Corners* boxes = tile.scratch<Corners>(0);
    for (int64_t i = 0; i < anchors_; ++i) {
      const float y = codes(0, i, 0) / scales_[0] * anchors(i, 2) + anchors(i, 0);
      const float x = codes(0, i, 1) / scales_[1] * anchors(i, 3) + anchors(i, 1);
      const float half_height = exp(codes(0, i, 2) / scales_[2]) * anchors(i, 2) / 2;
      const float half_width = exp(codes(0, i, 3) / scales_[3]) * anchors(i, 3) / 2;
      boxes[i] = {y - half_height, x - half_width, y + half_height, x + half_width};
    }
  }

  // Suppresses among the anchors, ranking each by its best score in the classes first <= c < last.
  std::span<Candidate> select(const Tile& tile, int64_t first, int64_t last, int64_t limit) const {
    const View<const float> scores = tile.input(1);
    const Corners* boxes = tile.scratch<Corners>(0);
    Candidate *candidates = tile.scratch<Candidate>(1), *end = candidates;
    for (int32_t i = 0; i < anchors_; ++i) {
      float best = -infinity;
      for (int64_t c = first; c < last; ++c) best = std::max(best, scores(0, i, background_ + c));
      if (best >= least_score_) *end++ = {best, i};
    }
    return suppress({candidates, end}, limit, most_overlap_, [&](int32_t i) { return boxes[i]; });
  }

  int64_t select_jointly(const Tile& tile) const {
    const View<const float> scores = tile.input(1);
    const std::span<Candidate> taken = select(tile, 0, classes_, detections_);
    Candidate* ranking = tile.scratch<Candidate>(2);
    const int64_t labels = std::min(labels_, classes_);
    for (int64_t row = 0; row < std::ssize(taken); ++row) {
      for (int32_t c = 0; c < classes_; ++c) {
        ranking[c] = {std::max(-infinity, scores(0, taken[row].index, background_ + c)), c};
      }
      std::partial_sort(ranking, ranking + labels, ranking + classes_);
      for (int64_t i = 0; i < labels; ++i) {
        write(tile, row * labels_ + i, taken[row].index, ranking[i].index, ranking[i].score);
      }
    }
    return std::ssize(taken);
  }

  int64_t select_per_class(const Tile& tile) const {
    Candidate* best = tile.scratch<Candidate>(2);
    int64_t count = 0;
    for (int64_t c = 0; c < classes_; ++c) {
      for (const Candidate& found : select(tile, c, c + 1, per_class_)) {
        best[count++] = {found.score, static_cast<int32_t>(c * anchors_ + found.index)};
      }
      std::sort(best, best + count);
      count = std::min(count, detections_);
    }
    for (int64_t row = 0; row < count; ++row) {
      write(tile, row, best[row].index % anchors_, best[row].index / anchors_, best[row].score);
    }
    return count;
  }

  static void write(const Tile& tile, int64_t row, int64_t anchor, int64_t label, float score) {
    const Corners& box = tile.scratch<Corners>(0)[anchor];
    int side = 0;
    for (const float value : {box.top, box.left, box.bottom, box.right}) {
      tile.output(0)(0, row, side++) = value;
    }
    tile.output(1)(0, row) = static_cast<float>(label);
    tile.output(2)(0, row) = score;
  }

  int64_t anchors_, classes_;
  int64_t background_;  // 1 if the scores begin with a background class, and otherwise 0.
  int64_t detections_, labels_, per_class_;
  bool regular_;
  float least_score_, most_overlap_;
  float scales_[4];
};

}  // namespace

LAMINA_REGISTER(LAMINA_EXACT_IN_F32(DetectionPostProcess))

}  // namespace lamina::detection
