#include "core/registry/kernel_transfer.hpp"

#include <algorithm>

#include "core/base/saturating.hpp"
#include "core/registry/abi_error.hpp"
#include "core/registry/sized.hpp"
#include "core/registry/tile_frame.hpp"

namespace lamina::core {
namespace {

const char* verb_of(const KernelTransfer& transfer) {
  return transfer.is_store ? "store" : "fetch";
}

const char* operand_kind_of(const lamina_box_list& list) {
  return list.operand == LAMINA_OPERAND_INPUT    ? "input"
         : list.operand == LAMINA_OPERAND_OUTPUT ? "output"
                                                 : "kept buffer";
}

// Returns the access of the pass that permits the transfer, or -1.
int find_access(const Dataflow& flow, const Pass& pass, const lamina_box_list& list,
                bool is_store) {
  for (int i = 0; i < std::ssize(pass.accesses); ++i) {
    const Access& access = pass.accesses[i];
    const Operand& operand = flow.operands[access.operand];
    if (static_cast<int>(operand.kind) == list.operand && operand.index == list.index &&
        (is_store ? access.mode == LAMINA_ACCESS_STORE : access.is_moved_by_kernel())) {
      return i;
    }
  }
  return -1;
}

void check_boxes(const KernelTransfer& transfer) {
  const lamina_box_list& list = transfer.list;
  const lamina_view& view = *transfer.view;
  check(list.count >= 0 && (list.axis_count == 0 || list.count == 0 || list.offsets != nullptr),
        "a list has {} boxes, but no offsets for them", list.count);
  check(list.first_axis >= 0 && list.axis_count >= 0 &&
            list.axis_count <= view.rank - list.first_axis,
        "a list moves along {} axes from axis {} on, but {} {} has {}", list.axis_count,
        list.first_axis, operand_kind_of(list), list.index, view.rank);
  for (int axis = 0; axis < view.rank && list.count > 0; ++axis) {
    const int64_t extent = list.region.extent[axis];
    const int64_t first = view.origin[axis], end = first + view.extent[axis];
    const int listed = axis - list.first_axis;
    const bool moves = listed >= 0 && listed < list.axis_count;
    for (int64_t box = 0; box < (moves ? list.count : 1); ++box) {
      const int64_t begin = saturating_add(
          list.region.begin[axis], moves ? list.offsets[box * list.axis_count + listed] : 0);
      if (begin >= first && extent >= 0 && extent <= end - begin) continue;
      fail(
          "a {} of {} from index {} leaves axis {} of {} {}, of which the tile has {} from index "
          "{}",
          verb_of(transfer), extent, begin, axis, operand_kind_of(list), list.index,
          view.extent[axis], first);
    }
  }
}

// Returns the bytes from the first box's start in the scratch to the last box's end.
int64_t scratch_reach(const KernelTransfer& transfer) {
  const lamina_box_list& list = transfer.list;
  Reach reach(0);
  const auto add = [&](int64_t extent, int64_t stride) {
    check(stride >= 0, "a {} has the negative stride {}", verb_of(transfer), stride);
    reach.add_axis(extent, stride);
  };
  add(list.count, list.pitch);
  for (int axis = 0; axis < transfer.view->rank; ++axis)
    add(list.region.extent[axis], list.stride[axis]);
  return reach.end_in_bytes(transfer.element_bytes());
}

}  // namespace

std::byte* KernelTransfer::in_operand(int64_t box, std::byte* region) const {
  int64_t offset = 0;
  for (int axis = 0; axis < view->rank; ++axis) {
    const int listed = axis - list.first_axis;
    const int64_t moved =
        listed >= 0 && listed < list.axis_count ? list.offsets[box * list.axis_count + listed] : 0;
    offset += (list.region.begin[axis] + moved - view->origin[axis]) * view->stride[axis];
  }
  return region + offset * element_bytes();
}

void KernelTransfer::perform(std::byte* region) const {
  const Dims box_extent = extent(), near = scratch_strides(), far = operand_strides();
  for (int64_t box = 0; box < list.count; ++box) {
    std::byte *ours = in_scratch(box), *theirs = in_operand(box, region);
    copy_strided(box_extent, element_bytes(), is_store ? ours : theirs, is_store ? near : far,
                 is_store ? theirs : ours, is_store ? far : near);
  }
}

lamina_dma TileFrame::dma_functions() {
#ifdef LAMINA_KERNELS_NEVER_TRANSFER  // Set for firmware in which no layer fetches or stores.
  return {};
#endif
  return {sizeof(lamina_dma),
          this,
          [](void* frame, const lamina_fetch* request, int64_t* ticket, lamina_error* error) {
            const lamina_fetch fetch = read_sized(request);
            lamina_box_list list{sizeof list, LAMINA_OPERAND_INPUT, fetch.input, 1, fetch.region};
            list.scratch = fetch.destination;
            std::copy_n(fetch.stride, max_rank, list.stride);
            return static_cast<TileFrame*>(frame)->start(list, false, ticket, error);
          },
          [](void* frame, int64_t ticket) {
            if (KernelDma* engine = static_cast<TileFrame*>(frame)->engine_) engine->wait(ticket);
          },
          [](void* frame, const lamina_box_list* list, int64_t* ticket, lamina_error* error) {
            return static_cast<TileFrame*>(frame)->start(read_sized(list), false, ticket, error);
          },
          [](void* frame, const lamina_box_list* list, int64_t* ticket, lamina_error* error) {
            return static_cast<TileFrame*>(frame)->start(read_sized(list), true, ticket, error);
          }};
}

bool TileFrame::is_in_scratch(const void* data, int64_t bytes) const {
  for (size_t i = 0; i < scratch_buffers_.size(); ++i) {
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(scratch_[i]);
    const int64_t room = scratch_buffers_[i].bytes - bytes;
    if (room >= 0 && offset <= static_cast<uint64_t>(room)) return true;
  }
  return false;
}

lamina_status TileFrame::start(const lamina_box_list& list, bool is_store, int64_t* ticket,
                               lamina_error* error) {
  return guarded(error, [&] {
    const Pass& pass = flow_->passes[tile_.pass];
    const int access = find_access(*flow_, pass, list, is_store);
    check(access >= 0, "it {} {} {}, which the dataflow hook does not declare as {} in pass {}",
          is_store ? "stores to" : "fetches from", operand_kind_of(list), list.index,
          is_store ? "stored to" : "fetched", tile_.pass);
    const KernelTransfer transfer{list, is_store, access, &views_[pass.accesses[access].operand]};
    check_boxes(transfer);
    // An empty transfer keeps the last ticket, since waiting for it must complete the earlier ones.
    if (list.count > 0 && transfer.extent().product() > 0) {
      const int64_t bytes = scratch_reach(transfer);
      check(is_in_scratch(list.scratch, bytes),
            "the {} of a {} of {} bytes is not inside one scratch buffer",
            is_store ? "source" : "destination", verb_of(transfer), bytes);
      if (engine_ == nullptr) {
        transfer.perform(static_cast<std::byte*>(transfer.view->data));
      } else {
        last_ticket_ = engine_->start(transfer);
      }
    }
    *ticket = last_ticket_;
  });
}

}  // namespace lamina::core
