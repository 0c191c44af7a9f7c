#include "core/importer/detector/reading.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/base/words.hpp"

namespace lamina::core::detector {
namespace {

using Columns = std::vector<Column>;

bool may_be_probabilities(std::span<const Column> columns) {
  return std::all_of(columns.begin(), columns.end(), std::mem_fn(&Column::may_be_probability));
}
bool has_origin(std::span<const Column> columns, Column::Origin origin) {
  return std::any_of(columns.begin(), columns.end(),
                     [&](const Column& column) { return column.origin == origin; });
}

// Boxes that the model has decoded itself.
struct Decoded {
  bool has_fractions = false, has_corners = false, is_y_first = false;
};

class HeadReader {
 public:
  HeadReader(const Arrangement& arrangement, const AnchorSet* anchors,
             const Description& description, Evidence& evidence)
      : arrangement_(arrangement),
        anchors_(anchors),
        description_(description),
        evidence_(evidence),
        family_(description.family),
        input_(arrangement.levels[0].cells.input),
        sheet_count_(arrangement.levels[0].sheets.size()) {}

  Detector read() && {
    result_.conventions = anchors_ != nullptr ? anchors_->conventions : Conventions{};
    if (anchors_ == nullptr && family_ == Family::ssd)
      result_.conventions = {Activation::softmax, Background::first};
    if (sheet_count_ == 1) {
      cut_sheets();
    } else {
      for (const Arrangement::Level& level : arrangement_.levels) sort_sheets(level.sheets);
    }
    check_levels_agree();
    read_scores();
    if (const std::optional<Decoded> decoded = find_decoded(all(&Level::boxes))) {
      read_decoded_boxes(*decoded);
    } else {
      read_raw_boxes();
    }
    result_.is_multi_label = description_.is_multi_label.value_or(has_priors());
    result_.selection = description_.selection;
    summarize();
    return std::move(result_);
  }

 private:
  bool has_objectness() const {
    return family_ == Family::yolov3 || family_ == Family::yolov5 || family_ == Family::yolox;
  }
  bool has_distances() const { return family_ == Family::yolov8 || family_ == Family::nanodet; }
  bool has_priors() const { return family_ == Family::ssd || family_ == Family::retinanet; }
  // The values of a box as the family's own project trains it: 16 or 8 bins for each side.
  int64_t usual_box_values() const {
    return family_ == Family::yolov8 ? 64 : family_ == Family::nanodet ? 32 : 4;
  }
  void doubt(std::string words) {
    if (std::count(result_.doubts.begin(), result_.doubts.end(), words) == 0)
      result_.doubts.push_back(std::move(words));
  }
  std::vector<Part> all(Part Level::*part) const {
    std::vector<Part> parts;
    for (const Level& level : result_.levels) parts.push_back(level.*part);
    return parts;
  }

  // Each level has one sheet, with the box and the scores side by side.
  void cut_sheets() {
    std::vector<Part> sheets, leading;
    for (const Arrangement::Level& level : arrangement_.levels) sheets.push_back(level.sheets[0]);
    const int64_t values = sheets[0].values(), objectness = has_objectness() ? 1 : 0;
    check(values > 4 + objectness, "an anchor has only {}", counted(values, "value"));
    for (const Part& sheet : sheets) {
      check(sheet.values() == values, "the levels have {} and {} values for an anchor", values,
            sheet.values());
      leading.push_back(sheet.cut(0, 4));
    }
    // The numbers 0 and 1 of a finished list's classes would pass for probabilities.
    check(values != 6 || description_.classes ||
              !evidence_.columns(sheets).back().seems_class_number(),
          "the model selects its boxes itself, and gives each a score and a class\nexport it "
          "without that step, or leave --detector out");
    // A NanoDet begins with its scores, which could pass for a box in fractions.
    const bool has_scores_first = family_ == Family::nanodet;
    const bool has_bins = has_scores_first || (has_distances() && !find_decoded(leading));
    const int64_t box = has_bins ? find_box_values(sheets) : 4;
    const int64_t classes = description_.classes.value_or(values - box - objectness);
    check(box + objectness + classes <= values, "{} values for an anchor cannot hold {} classes",
          values, classes);
    for (const Part& sheet : sheets) {
      Level& level = result_.levels.emplace_back();
      level.boxes = sheet.cut(has_scores_first ? classes : 0, box);
      level.scores = sheet.cut(has_scores_first ? 0 : box + objectness, classes);
      if (has_objectness()) level.objectness = sheet.cut(4, 1);
    }
  }

  // Finds where the bins of a box end and the scores begin.
  int64_t find_box_values(const std::vector<Part>& sheets) {
    const int64_t values = sheets[0].values();
    int64_t box = usual_box_values();
    Columns columns = evidence_.columns(sheets);
    if (family_ == Family::yolov8) std::reverse(columns.begin(), columns.end());
    const auto scores_end =
        std::find_if_not(columns.begin(), columns.end(), std::mem_fn(&Column::may_be_probability));
    const auto usual_end = columns.end() - std::min(box, values);
    if (description_.classes) {
      box = values - *description_.classes;
    } else if (has_origin({columns.data(), 1}, Column::Origin::squashed) ||
               (scores_end > columns.begin() && scores_end < usual_end) ||
               (scores_end > usual_end &&
                std::any_of(usual_end, scores_end, std::mem_fn(&Column::is_surely_probability)))) {
      box = columns.end() - scores_end;
    }
    check(box > 0 && box < values && box % 4 == 0,
          "an anchor's {} values are neither a decoded box and scores, nor {}", values,
          family_ == Family::yolov8 ? "the bins of four distances and then scores"
                                    : "scores and then the bins of four distances");
    return box;
  }

  // Each level has a sheet of boxes, one of scores and perhaps one of objectness, in any order.
  void sort_sheets(std::vector<Part> sheets) {
    check(sheets.size() == 2 || (sheets.size() == 3 && has_objectness()), "a level has {} outputs",
          sheets.size());
    const auto take = [&](std::vector<Part>::iterator which) {
      const Part taken = *which;
      sheets.erase(which);
      return taken;
    };
    Level& level = result_.levels.emplace_back();
    level.boxes = take(sheets.begin() + (description_.ordered_levels > 0 ? 0 : find_boxes(sheets)));
    check(has_distances() ? level.boxes.values() % 4 == 0 : level.boxes.values() >= 4,
          "a box has {}", counted(level.boxes.values(), "value"));
    if (!has_distances()) level.boxes = level.boxes.cut(0, 4);
    if (sheets.size() == 2) {
      level.objectness = take(sheets.begin() + (sheets[0].values() == 1 ? 0 : 1));
      check(level.objectness->values() == 1,
            "no output has one value for an anchor, the objectness");
    }
    level.scores = sheets[0];
    check(level.scores.values() == description_.classes.value_or(level.scores.values()),
          "an anchor has {}, not {}", counted(level.scores.values(), "score"),
          description_.classes.value_or(0));
  }

  // Sizes nearly always tell the boxes from the scores. Where they do not, boxes are the values
  // that are no probabilities, or else those whose means lie nearer to 0.
  int64_t find_boxes(const std::vector<Part>& sheets) {
    struct Rank {
      int size;
      bool is_no_probability;
      double nearness;
      int64_t index;
      auto operator<=>(const Rank&) const = default;
    };
    std::vector<Rank> ranks;
    for (int64_t i = 0; i < std::ssize(sheets); ++i) {
      const int64_t values = sheets[i].values();
      const Columns columns = evidence_.columns({sheets[i]});
      const bool are_bins =
          has_distances() && values % 4 == 0 &&
          !std::all_of(columns.begin(), columns.end(), std::mem_fn(&Column::is_surely_probability));
      if (values != 4 && !are_bins) continue;
      double furthest = 0;
      for (const Column& column : columns) furthest = std::max(furthest, std::abs(column.mean));
      const int size =
          (values == usual_box_values() ? 2 : values == 4) + 3 * (values != description_.classes);
      ranks.push_back({size, !may_be_probabilities(columns), -furthest, i});
    }
    check(!ranks.empty(), "no output has {} for an anchor",
          has_distances() ? "a box or the bins of four distances" : "the 4 values of a box");
    std::sort(ranks.rbegin(), ranks.rend());
    if (ranks.size() > 1 && ranks[0].size == ranks[1].size &&
        ranks[0].is_no_probability == ranks[1].is_no_probability) {
      doubt(
          "shapes do not tell the boxes from the scores, so their values decided\nto be sure, "
          "name them as box-heads and score-heads in a description");
    }
    return ranks[0].index;
  }

  void check_levels_agree() const {
    const Level& first = result_.levels[0];
    for (const Level& level : result_.levels) {
      check(level.scores.values() == first.scores.values(), "the levels have {} and {} classes",
            first.scores.values(), level.scores.values());
      check(level.boxes.values() == first.boxes.values(),
            "the levels have {} and {} values for a box", first.boxes.values(),
            level.boxes.values());
    }
  }

  void read_scores() {
    Conventions& conventions = result_.conventions;
    conventions.background = description_.background.value_or(conventions.background);
    check(conventions.background == Background::none || result_.columns() > 1,
          "there is no class beside the background");
    if (conventions.background == Background::first && !description_.counts_background)
      result_.first_class = -1;
    const Columns columns = evidence_.columns(all(&Level::scores));
    const bool is_given = description_.activation && !description_.may_be_activated;
    are_scores_linear_ = has_origin(columns, Column::Origin::linear);
    conventions.activation = description_.activation.value_or(conventions.activation);
    if (!is_given && may_be_probabilities(columns)) conventions.activation = Activation::none;
    check(is_given || conventions.activation == Activation::none ||
              !has_origin(columns, Column::Origin::squashed),
          "only some of the {} values that would be scores are probabilities\nif the others are "
          "masks or keypoints, give the number of classes in a description",
          columns.size());
    if (!result_.levels[0].objectness) return;

    std::vector<Part> parts;
    for (const Level& level : result_.levels) parts.push_back(*level.objectness);
    // A single value may stay within 0..1 by chance, so beside logits only its origin counts.
    const Column objectness = evidence_.columns(parts)[0];
    const bool is_probability = conventions.activation == Activation::none
                                    ? is_given || objectness.may_be_probability()
                                    : objectness.origin == Column::Origin::squashed;
    result_.objectness_activation = is_probability ? Activation::none : Activation::sigmoid;
  }

  std::optional<Decoded> find_decoded(const std::vector<Part>& boxes) {
    using enum Description::Boxes;
    if (boxes[0].values() != 4 || description_.boxes == raw) return {};
    if (!description_.boxes && !arrangement_.is_of_tables) return {};
    const Columns columns = evidence_.columns(boxes);
    float low = 0, high = 0;
    for (const Column& column : columns) {
      low = std::min(low, column.low);
      high = std::max(high, column.high);
    }
    const float least_size = std::min(columns[2].low, columns[3].low);
    const bool has_pixels =
        high > std::max(std::min(input_.width, input_.height) / 4, 8.0F) && least_size > -high / 10;
    const bool has_fractions = description_.has_fractions.value_or(!has_pixels);
    const BoxTraits traits =
        evidence_.box_traits(boxes, has_fractions ? 1 : std::max(input_.width, input_.height));

    // Raw boxes are small numbers too. Where a family's exports have those, fractions must show the
    // grid that they were decoded on.
    const bool may_be_raw = family_ == Family::yolox || has_priors() ||
                            (!has_distances() && has_origin(columns, Column::Origin::squashed));
    const bool look_like_fractions = !has_origin(columns, Column::Origin::linear) && low > -1.5F &&
                                     high < 5 && least_size > -0.1F &&
                                     (!may_be_raw || traits.follow_grid);
    if (!description_.boxes && !has_pixels && !look_like_fractions) return {};
    return Decoded{has_fractions,
                   description_.boxes ? description_.boxes == corners : traits.are_ordered,
                   description_.is_y_first.value_or(has_priors() && traits.is_y_first)};
  }

  void read_decoded_boxes(const Decoded& decoded) {
    check(description_.activation || result_.conventions.activation == Activation::none ||
              are_scores_linear_,
          "the boxes are decoded, but the values beside them are no scores");
    if (sheet_count_ == 1 && !description_.boxes) {
      // The decoded tables of YOLOv8 and YOLOX differ only in which way round they are exported.
      check(!has_objectness() || !arrangement_.has_values_first,
            "the table has a column for each anchor, as YOLOv8's has, and so no objectness");
      if (family_ == Family::yolov8 && !arrangement_.has_values_first)
        doubt(
            "the table has a row for each anchor, as YOLOX's has\nif its fifth value is the "
            "objectness and no class, give --detector yolox");
    }
    result_.coding = decoded.has_corners ? Coding::corners : Coding::centers;
    result_.conventions.divisors = {1, 1, 1, 1};
    result_.conventions.is_y_first = decoded.is_y_first;
    for (Level& level : result_.levels) {
      level.anchors.sizes.assign(level.boxes.shape[2], decoded.has_fractions ? input_ : Size{1, 1});
    }
    box_words_ = fmt::format(
        "boxes decoded to {} in {}{}", decoded.has_corners ? "corners" : "centres and sizes",
        decoded.has_fractions ? "fractions" : "pixels", decoded.is_y_first ? ", y first" : "");
  }

  void read_raw_boxes() {
    Conventions& conventions = result_.conventions;
    conventions.divisors = description_.divisors.value_or(conventions.divisors);
    conventions.is_y_first = description_.is_y_first.value_or(conventions.is_y_first);
    if (description_.anchor_table != Description::AnchorTable::none) {
      box_words_ = "raw boxes with the model's own anchors";
      return;
    }
    check(anchors_ != nullptr, "the boxes are not decoded, and {}",
          has_priors() ? "no known set has that many anchors\nlist the strides and anchors in a "
                         "description"
                       : "their number fits no grids on that input");
    check(!has_objectness() || result_.levels[0].objectness, "there is no objectness");
    const Columns columns = evidence_.columns(all(&Level::boxes));
    box_words_ = "raw boxes";
    std::optional<float> cell_offset = description_.cell_offset;
    if (has_distances()) {
      read_distances(columns, cell_offset);
    } else if (family_ == Family::yolov3 || family_ == Family::yolov5) {
      read_yolo_boxes(columns);
    } else {
      check(!has_origin(columns, Column::Origin::squashed), "the boxes would be probabilities");
    }
    const int64_t values = arrangement_.levels[0].sheets[0].values();
    if (family_ == Family::yolox && sheet_count_ == 1 && !arrangement_.is_of_tables &&
        are_scores_linear_ && !description_.classes && values % 3 == 0 && values >= 18) {
      doubt(fmt::format(
          "{} channels may also be 3 anchors with {}\nif so, give --detector yolov5 "
          "or yolov3",
          values, values == 18 ? "1 class" : fmt::format("{} classes", values / 3 - 5)));
    }

    for (int i = 0; i < std::ssize(result_.levels); ++i) {
      const Cells& cells = arrangement_.levels[i].cells;
      check(cells.stride || has_priors(), "no stride gives a grid of {}x{} on that input",
            cells.grid.rows, cells.grid.columns);
      LevelAnchors& anchors = result_.levels[i].anchors = anchors_->place(i, cells);
      if (cell_offset) anchors = anchors_at(*cell_offset, anchors.step, anchors.sizes);
    }
    if (anchors_->name.empty()) return;
    box_words_ += fmt::format(" with the anchors {}", in_quotes(anchors_->name));
    if (!description_.anchors) {
      doubt(fmt::format(
          "the model does not hold its anchors, so the set {} is assumed\nif it was "
          "trained with others, its boxes will be wrong: give \"anchors\" in a description",
          in_quotes(anchors_->name)));
    }
  }

  void read_distances(const Columns& columns, std::optional<float>& cell_offset) {
    const bool has_bins = columns.size() > 4;
    check(has_bins || description_.boxes, "the boxes have 4 values, but are not decoded");
    check(!has_origin(columns, Column::Origin::squashed), "the boxes would be probabilities");
    result_.coding = Coding::distances;
    if (has_bins) box_words_ = fmt::format("distances in {} bins", columns.size() / 4);
    if (family_ != Family::nanodet || cell_offset || sheet_count_ > 1) return;
    // NanoDet-Plus measures from a cell's corner, and the first NanoDet from its centre. Their
    // exports are alike, except that the published models have four levels and three.
    const bool is_plus = result_.levels.size() == 4;
    cell_offset = is_plus ? 0 : 0.5F;
    doubt(
        fmt::format("with {} the model is taken for {}, which measures boxes from a cell's {}\n"
                    "say which it is with --detector nanodet-plus, or picodet for the centre",
                    counted(std::ssize(result_.levels), "level"),
                    is_plus ? "NanoDet-Plus" : "the first NanoDet", is_plus ? "corner" : "centre"));
  }

  void read_yolo_boxes(const Columns& columns) {
    result_.coding = family_ == Family::yolov3 ? Coding::yolov3 : Coding::yolov5;
    const std::span<const Column> centre(columns.data(), 2), size(columns.data() + 2, 2);
    const bool follows_sigmoid = has_origin(centre, Column::Origin::squashed);
    result_.are_boxes_squashed =
        follows_sigmoid ||
        (result_.conventions.activation == Activation::none && may_be_probabilities(centre));
    check(family_ == Family::yolov3 ? !has_origin(size, Column::Origin::squashed)
                                    : !follows_sigmoid || may_be_probabilities(size),
          "the boxes' sizes {} passed a sigmoid", family_ == Family::yolov3 ? "have" : "have not");
  }

  void summarize() {
    const Conventions& conventions = result_.conventions;
    const bool has_background = conventions.background != Background::none;
    const int64_t classes = result_.columns() - (has_background ? 1 : 0);
    std::vector<std::string> strides;
    for (const Arrangement::Level& level : arrangement_.levels) {
      if (anchors_ != nullptr) strides.push_back(fmt::format("{:g}", level.cells.step().width));
    }
    constexpr const char* scores[] = {"as probabilities", "before the sigmoid",
                                      "before the softmax"};
    result_.summary =
        fmt::format("{}; {} class{}{}; {}; {}; scores {}", family_, classes,
                    classes == 1 ? "" : "es", has_background ? " and the background" : "",
                    strides.empty() ? counted(result_.levels[0].boxes.shape[1], "anchor")
                                    : "strides " + joined(strides),
                    box_words_, scores[static_cast<int>(conventions.activation)]);
  }

  const Arrangement& arrangement_;
  const AnchorSet* anchors_;
  const Description& description_;
  Evidence& evidence_;
  Family family_;
  Size input_;
  size_t sheet_count_;
  bool are_scores_linear_ = false;
  std::string box_words_;
  Detector result_;
};

}  // namespace

Detector read_heads(const Arrangement& arrangement, const AnchorSet* anchors,
                    const Description& description, Evidence& evidence) {
  return HeadReader(arrangement, anchors, description, evidence).read();
}

}  // namespace lamina::core::detector
