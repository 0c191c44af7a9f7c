// The transfers that a kernel starts itself (lamina/abi/dma.h). A TileFrame checks each request,
// and hands it to a KernelDma in one form, whether it was a single fetch, a list or a store.
#pragma once

#include "core/registry/dataflow.hpp"
#include "lamina/abi/dma.h"

namespace lamina::core {

// A list of boxes that lie inside the tile's region of their operand and inside one scratch buffer.
// It is never empty.
struct KernelTransfer {
  lamina_box_list list;
  bool is_store;
  int access;  // An index into the pass's accesses.
  const lamina_view* view;

  int64_t element_bytes() const { return size_of(DType{view->dtype}); }
  Dims extent() const { return Dims::of(list.region.extent, view->rank); }
  Dims scratch_strides() const { return Dims::of(list.stride, view->rank); }
  Dims operand_strides() const { return Dims::of(view->stride, view->rank); }

  std::byte* in_scratch(int64_t box) const {
    return static_cast<std::byte*>(list.scratch) + box * list.pitch * element_bytes();
  }
  // `region` is the address of the view's first element, which the kernel may not have been given.
  std::byte* in_operand(int64_t box, std::byte* region) const;
  // Copies all the boxes on the calling thread.
  void perform(std::byte* region) const;
};

// Carries out the transfers of the kernel that is running.
class KernelDma {
 public:
  // Returns the ticket of the last transfer so far.
  virtual int64_t start(const KernelTransfer& transfer) = 0;
  // A kernel cannot be told of a failure here, so this must not throw.
  virtual void wait(int64_t ticket) = 0;

 protected:
  ~KernelDma() = default;
};

}  // namespace lamina::core
