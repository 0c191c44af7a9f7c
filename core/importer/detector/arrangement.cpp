#include "core/importer/detector/arrangement.hpp"

#include <algorithm>
#include <cmath>

namespace lamina::core::detector {
namespace {

// Whether a table is read as [anchors, values] or as [values, anchors], or each table as it fits.
enum class Orientation { anchors_first, values_first, mixed };

Size size_of_input(const ImageShape& input) {
  return {static_cast<float>(input.width), static_cast<float>(input.height)};
}

// A stride gives a grid whether the network rounds sizes up or down.
std::optional<float> stride_of(const Grid& grid, const ImageShape& input) {
  for (int64_t stride = 1; stride < 2 * std::max(input.height, input.width); stride *= 2) {
    const Grid floored{input.height / stride, input.width / stride};
    if (grid == grid_at(input, static_cast<float>(stride)) || (grid == floored && grid.cells() > 1))
      return static_cast<float>(stride);
  }
  const int64_t stride = input.width / grid.columns;
  if (grid.columns * stride != input.width || grid.rows * stride != input.height) return {};
  return static_cast<float>(stride);
}

bool has_shape_of(const Grid& grid, const ImageShape& input) {
  return grid.rows <= input.height && grid.columns <= input.width &&
         std::abs(grid.rows * input.width - grid.columns * input.height) <
             input.width + input.height;
}

bool is_even(const Arrangement& found) {
  return std::all_of(found.levels.begin(), found.levels.end(), [&](const auto& level) {
    return !level.sheets.empty() && level.sheets.size() == found.levels[0].sheets.size();
  });
}

// A table's two extents, without the batch or any other axis of 1 beside them.
std::optional<Dims> as_table(Dims shape) {
  while (shape.size() > 2) {
    int64_t* unit = std::find(shape.begin(), shape.end(), 1);
    if (unit == shape.end()) return {};
    std::rotate(unit, unit + 1, shape.end());
    shape = shape.slice(0, shape.size() - 1);
  }
  if (shape.size() < 2) return {};
  return shape;
}

class Arranger {
 public:
  Arranger(const std::vector<Dims>& outputs, const ImageShape& input,
           const Description& description, const AnchorSet& anchors)
      : outputs_(outputs),
        input_(input),
        description_(description),
        anchors_(anchors),
        strides_(description.strides.empty() ? anchors.strides : description.strides) {}

  std::optional<Arrangement> of_maps(bool channels_last) const {
    std::vector<Grid> grids;
    for (const Dims& shape : outputs_) {
      if (shape.size() < 4 || shape.size() > 5 || shape[0] != 1) return {};
      const int rows_axis = channels_last ? 1 : 2;
      grids.push_back({shape[rows_axis], shape[rows_axis + 1]});
    }
    std::vector<Grid> levels = grids;
    if (description_.ordered_levels > 0) {
      levels.resize(std::min<size_t>(description_.ordered_levels, levels.size()));
    } else {
      std::sort(levels.begin(), levels.end(), [](const Grid& a, const Grid& b) {
        return std::pair(a.rows, a.columns) > std::pair(b.rows, b.columns);
      });
      levels.erase(std::unique(levels.begin(), levels.end()), levels.end());
    }
    if (!takes_levels(levels.size())) return {};

    Arrangement found;
    for (const Grid& grid : levels) {
      const std::optional<float> stride =
          strides_.empty() ? stride_of(grid, input_) : strides_[found.levels.size()];
      // The strides of a known set identify it, whereas a user's strides are simply believed.
      const bool is_foreign =
          description_.strides.empty() && !strides_.empty() && grid != grid_at(input_, *stride);
      if (is_foreign || !has_shape_of(grid, input_)) return {};
      found.levels.push_back({{size_of_input(input_), grid, stride}});
    }
    for (int output = 0; output < std::ssize(outputs_); ++output) {
      const size_t level =
          description_.ordered_levels > 0
              ? output % levels.size()
              : std::find(levels.begin(), levels.end(), grids[output]) - levels.begin();
      const std::optional<Part> sheet = map_sheet(output, anchors_.count(level), channels_last);
      if (!sheet || grids[output] != levels[level]) return {};
      found.levels[level].sheets.push_back(*sheet);
    }
    return is_even(found) ? std::optional(found) : std::nullopt;
  }

  // The lists of strides that a table's levels may have, those with the most anchors first.
  std::vector<std::vector<float>> pyramids() const {
    if (!strides_.empty()) return {strides_};
    std::vector<std::vector<float>> all;
    for (int first = 4; first <= 32; first *= 2) {
      for (int last = first == 32 ? 32 : 128; last >= first; last /= 2) {
        std::vector<float>& strides = all.emplace_back();
        for (int stride = first; stride <= last; stride *= 2)
          strides.push_back(static_cast<float>(stride));
      }
    }
    return all;
  }

  std::optional<Arrangement> of_tables(const std::vector<float>& strides,
                                       Orientation orientation) const {
    if (!takes_levels(strides.size())) return {};
    Arrangement found{.is_of_tables = true,
                      .has_values_first = orientation == Orientation::values_first};
    for (const float stride : strides) {
      found.levels.push_back({{size_of_input(input_), grid_at(input_, stride), stride}});
    }
    for (int output = 0; output < std::ssize(outputs_); ++output) {
      const std::optional<Dims> table = as_table(outputs_[output]);
      const bool is_placed =
          table && ((orientation != Orientation::values_first && place(output, *table, 0, found)) ||
                    (orientation != Orientation::anchors_first && place(output, *table, 1, found)));
      if (!is_placed) return {};
    }
    return is_even(found) ? std::optional(found) : std::nullopt;
  }

 private:
  bool takes_levels(size_t count) const {
    return (anchors_.counts.empty() || anchors_.counts.size() == count) &&
           (strides_.empty() || strides_.size() == count);
  }

  // A map is [1, anchors * values, rows, columns] or [1, anchors, rows, columns, values], or with
  // its channels last [1, rows, columns, anchors * values] or [1, rows, columns, anchors, values].
  std::optional<Part> map_sheet(int output, int64_t anchors, bool channels_last) const {
    const Dims& shape = outputs_[output];
    const Dims steps = dense_strides(shape);
    const int rows = channels_last ? 1 : 2, channels = channels_last ? 3 : 1;
    Part sheet{output,
               0,
               {shape[rows], shape[rows + 1], anchors, shape.back()},
               {steps[rows], steps[rows + 1], steps[channels], 1}};
    if (shape.size() == 5) return shape[channels] == anchors ? std::optional(sheet) : std::nullopt;
    if (shape[channels] % anchors != 0) return {};
    sheet.shape[3] = shape[channels] / anchors;
    sheet.steps[3] = steps[channels];
    sheet.steps[2] = steps[channels] * sheet.shape[3];
    return sheet;
  }

  // Gives the table to the level, or to all the levels, whose anchors its `axis` counts.
  bool place(int output, const Dims& table, int axis, Arrangement& found) const {
    const int64_t values = table[1 - axis], step = axis == 0 ? values : 1;
    // PyTorch's YOLOs list a level anchor by anchor. All other exporters list it cell by cell.
    const bool is_by_anchor = !input_.channels_last && (description_.family == Family::yolov3 ||
                                                        description_.family == Family::yolov5);
    const auto add_sheet = [&](size_t level, int64_t first_row) {
      const Grid grid = found.levels[level].cells.grid;
      const int64_t anchors = anchors_.count(level), cell = is_by_anchor ? step : anchors * step;
      found.levels[level].sheets.push_back(
          {output,
           first_row * step,
           {grid.rows, grid.columns, anchors, values},
           {grid.columns * cell, cell, is_by_anchor ? grid.cells() * step : step,
            axis == 0 ? 1 : table[1]}});
    };
    const auto rows_of = [&](size_t level) {
      return found.levels[level].cells.grid.cells() * anchors_.count(level);
    };
    int64_t total = 0;
    std::optional<size_t> own;
    for (size_t level = 0; level < found.levels.size(); total += rows_of(level++)) {
      const bool is_emptier =
          !own || found.levels[level].sheets.size() < found.levels[*own].sheets.size();
      if (rows_of(level) == table[axis] && is_emptier) own = level;
    }
    if (own) add_sheet(*own, 0);
    if (own || total != table[axis]) return own.has_value();
    int64_t first_row = 0;
    for (size_t level = 0; level < found.levels.size(); first_row += rows_of(level++))
      add_sheet(level, first_row);
    return true;
  }

  const std::vector<Dims>& outputs_;
  const ImageShape& input_;
  const Description& description_;
  const AnchorSet& anchors_;
  const std::vector<float>& strides_;  // Empty if they are to be found.
};

}  // namespace

Grid grid_at(const ImageShape& input, float stride) {
  const auto cells = [&](int64_t side) {
    return static_cast<int64_t>(std::ceil(static_cast<float>(side) / stride));
  };
  return {cells(input.height), cells(input.width)};
}

std::vector<Arrangement> find_arrangements(const std::vector<Dims>& outputs,
                                           const ImageShape& input, const Description& description,
                                           const AnchorSet& anchors) {
  const Arranger arranger(outputs, input, description, anchors);
  std::vector<Arrangement> all;
  const auto add = [&](std::optional<Arrangement> found) {
    if (found) all.push_back(std::move(*found));
  };
  for (const bool channels_last : {input.channels_last, !input.channels_last})
    add(arranger.of_maps(channels_last));

  using enum Orientation;
  const bool is_yolov8 = description.family == Family::yolov8;
  for (const Orientation orientation : {is_yolov8 ? values_first : anchors_first,
                                        is_yolov8 ? anchors_first : values_first, mixed}) {
    if (orientation == mixed && outputs.size() == 1) continue;
    for (const std::vector<float>& strides : arranger.pyramids())
      add(arranger.of_tables(strides, orientation));
  }
  return all;
}

std::vector<Arrangement> arrangements_without_grid(const std::vector<Dims>& outputs,
                                                   const ImageShape& input) {
  const std::optional<Dims> first = as_table(outputs[0]);
  if (!first) return {};
  // Of a single table, the longer axis counts the anchors. Several tables share that axis.
  std::vector<int64_t> counts{std::max((*first)[0], (*first)[1])};
  if (outputs.size() > 1) counts.push_back(std::min((*first)[0], (*first)[1]));

  std::vector<Arrangement> all;
  for (const int64_t rows : counts) {
    Arrangement found{{{{size_of_input(input), {1, rows}}}}, true, (*first)[0] != rows};
    for (int output = 0; output < std::ssize(outputs); ++output) {
      const Dims table = as_table(outputs[output]).value_or(Dims{0, 0});
      if (table[0] == rows) {
        found.levels[0].sheets.push_back({output, 0, {1, rows, 1, table[1]}, {0, table[1], 0, 1}});
      } else if (table[1] == rows) {
        found.levels[0].sheets.push_back({output, 0, {1, rows, 1, table[0]}, {0, 1, 0, rows}});
      }
    }
    if (found.levels[0].sheets.size() == outputs.size()) all.push_back(std::move(found));
  }
  return all;
}

}  // namespace lamina::core::detector
