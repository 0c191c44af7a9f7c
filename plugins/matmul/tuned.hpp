#pragma once

#include <optional>

#include "common/packed/product.hpp"
#include "lamina/hooks/prepare.hpp"
#include "lamina/hooks/scratch.hpp"
#include "matmul/product.hpp"

namespace lamina::matmul {

// Runs a Product on the packed matrix product. One constant matrix is packed at load; any other
// right operand is packed for each tile.
class Tuned {
 public:
  // Empty where only the portable kernel will do. The product must outlive the result.
  static std::optional<Tuned> prepare(const Product& product, Host& host);

  void set_granules(Pass& pass) const;
  void scratch(Scratch& scratch) const;
  // Returns false, having written nothing, to leave the tile to the portable kernel.
  bool run(const Tile& tile) const;

 private:
  enum class Right { packed_once, packed_per_tile, read_in_place };

  Tuned(const Product& product, const packed::Loops& loops);
  bool selects_matrix(int axis) const;
  packed::Weights weights_for(int64_t columns) const;
  packed::Rows rows_at(const Tile& tile, const packed::Destination& to, const Dims& index) const;

  const Product* product_;
  packed::Source source_;
  packed::Weights weights_;
  packed::Finish finish_;
  Right right_ = Right::packed_per_tile;
};

}  // namespace lamina::matmul
