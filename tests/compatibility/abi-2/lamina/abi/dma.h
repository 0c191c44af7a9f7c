/* Transfers that a kernel starts itself, where addresses depend on data. A fetch copies from an
 * operand into the tile's scratch, and a store copies the other way. The dataflow hook declares
 * such an operand with LAMINA_ACCESS_FETCH or LAMINA_ACCESS_STORE.
 *
 * - Call these functions from the kernel's thread.
 * - A tile's transfers take effect in the order in which they were started. So a fetch sees the
 *   stores before it, and of two stores to one element the later one wins.
 * - The scratch of a transfer belongs to it until its ticket has been waited for. Until then a
 *   fetch's destination is undefined, and a store's source must not change. */
#ifndef LAMINA_ABI_DMA_H
#define LAMINA_ABI_DMA_H

#include "dataflow.h"

typedef struct lamina_fetch {
  uint32_t size;
  int32_t input;
  lamina_box region;               /* In the input's own indices. */
  void* destination;               /* Inside one of the tile's scratch buffers. */
  int64_t stride[LAMINA_MAX_RANK]; /* Of the destination, in elements; none negative. */
} lamina_fetch;

/* Boxes of one extent, anywhere in one operand. A DMA engine that follows a chain of descriptors
 * is set up once for many of them. */
typedef struct lamina_box_list {
  uint32_t size;
  lamina_operand_kind operand;
  int32_t index;
  int64_t count;
  /* Box i is `region`, in the operand's own indices, moved by offsets[i * axis_count + a] along the
   * axis first_axis + a. The offsets are read before the call returns. */
  lamina_box region;
  int32_t first_axis, axis_count;
  const int32_t* offsets;
  /* Box i lies i * pitch elements after `scratch`, and all lie inside one of the tile's scratch
   * buffers. The pitch and the strides are in elements, and none is negative. */
  void* scratch;
  int64_t pitch;
  int64_t stride[LAMINA_MAX_RANK];
} lamina_box_list;

typedef struct lamina_dma {
  uint32_t size;
  void* context;
  /* [run] Starts a fetch of one box of an input. It fails if the region reaches outside the input,
   * or the destination outside the scratch. */
  lamina_status (*start)(void* context, const lamina_fetch* fetch, int64_t* ticket,
                         lamina_error* error);
  /* [run] Waits for that transfer and all earlier ones. A kernel must wait for every transfer
   * before it returns. */
  void (*wait)(void* context, int64_t ticket);

  /* [run] These start the transfers of a list, in its order, and give one ticket for all. They fail
   * if a box reaches outside the operand's view, or the scratch outside its buffer. An operand that
   * the pass stores to may be fetched from as well. */
  lamina_status (*fetch_list)(void* context, const lamina_box_list* list, int64_t* ticket,
                              lamina_error* error);
  lamina_status (*store_list)(void* context, const lamina_box_list* list, int64_t* ticket,
                              lamina_error* error);
} lamina_dma;

#endif
