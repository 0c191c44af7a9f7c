// The ways in which outputs of given shapes may hold a detector's levels. An output is either a
// *map* of one level, with axes for the grid's rows and columns, or a *table* with a row for each
// anchor, of one level or of all.
#pragma once

#include <vector>

#include "core/importer/detector/description.hpp"
#include "core/importer/detector/parts.hpp"

namespace lamina::core::detector {

struct Arrangement {
  struct Level {
    Cells cells;
    // All values that each output has for this level, in the order of the outputs. Every level has
    // as many of these.
    std::vector<Part> sheets;
  };

  std::vector<Level> levels;
  bool is_of_tables = false;
  bool has_values_first = false;  // A table is [values, anchors], and not [anchors, values].
};

// Lists the arrangements that suit the anchors, the likeliest first.
std::vector<Arrangement> find_arrangements(const std::vector<Dims>& outputs,
                                           const ImageShape& input, const Description& description,
                                           const AnchorSet& anchors);

// Lists the arrangements of tables as one level of unknown grid. They suit only boxes that need no
// grid to be decoded.
std::vector<Arrangement> arrangements_without_grid(const std::vector<Dims>& outputs,
                                                   const ImageShape& input);

Grid grid_at(const ImageShape& input, float stride);

}  // namespace lamina::core::detector
