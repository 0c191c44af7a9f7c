// The table of micro-kernels: all that the drivers know of an instruction set.
//
// Terms
// - A micro-tile is the sums that a micro-kernel keeps in registers: MR pixels by NR output
//   channels.
// - A panel is the packed filters of NR output channels. KR consecutive weights of a filter lie
//   side by side in it, since one instruction multiplies that many into one lane.
// - A step is one pass of the innermost loop. It takes `depth` inputs from each pixel, which can be
//   more than one group of KR.
// - A segment is a piece of a window that is contiguous in memory. The indirection buffer has a
//   pointer for each pixel and an offset for each segment, so that windows need not be copied.
// - The output stage requantizes a micro-tile, applies the epilogue and stores the result.
// - A bundle is a set of weights whose products are added in 16 bits before they are widened. See
//   lamina_input_role.
//
// Micro-kernels keep no state and allocate nothing. They may read up to LAMINA_OVERREAD_BYTES past
// an input, but write only their results. Those for integers give exactly the bits of the portable
// kernel. One that is right only for some weights says so in its entry, and the driver checks the
// layer's weights before choosing it.
//
// To add a micro-kernel, write a step type (see gemm-inl.hpp) in x86-inl.hpp or arm-inl.hpp, and
// list it in the table there. For an instruction set that is new to Lamina, return its table from
// micro_kernels_for(); core/registry/isa.hpp lists the further places.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/problem.hpp"

namespace lamina::kernels {

// The bundle masks that the x86 micro-kernels without VNNI can use. With bundles of two, inputs 0
// and 1 of a step are added in 16 bits, then 2 and 3, and so on. With bundles of four, inputs 0, 1,
// 4 and 5 are, and then 2, 3, 6 and 7.
inline constexpr uint32_t bundles_of_two = 0b001, bundles_of_four = 0b101;

// The zero point and the clamp of a rounded result. Narrow numbers are repeated to fill 32 bits,
// because a load can broadcast 32 bits without the help of a shuffle.
struct Bounds {
  uint32_t zero_point;  // Two int16 for a uint8 result, and one int32 for an int16 result.
  uint32_t low, high;   // In the result's type.
  float rounder;        // For small sums: 1.5 * 2^23 plus the even part of the zero point.
  bool clamps;          // Whether the clamp is narrower than the range of that type.
};

struct OutputStage {
  DType dtype;
  DType carried;  // The type of the carried sums, or unknown if there are none.
  bool has_residual;
  // If set, nothing but a clamp stands between the sums and y, and in f32 perhaps a residual.
  bool is_plain;
  // The two epilogues of bytes that are next most common: a table that all channels share, or a
  // residual. The latter is added to the rounded result less its zero point, within these limits.
  bool has_only_table, has_only_residual;
  int32_t least_addend, most_addend;
  bool permutes_bytes;        // See MicroKernels.
  ptrdiff_t first_channel;    // The output channel that the lists point at.
  bool has_small_sum;         // Whether the sum with the residual is small, as a Panel may be.
  Bounds bounds, sum_bounds;  // Those of the epilogue's two grids.
  float alpha;
  Epilogue epilogue;
  alignas(64) uint8_t table[256];  // A table that all channels share, arranged for look_up().
};

// Lists, for each of `count` pixels, where its results go and where its other operands lie. The
// lists are padded to a multiple of MR with pointers to a buffer whose contents are discarded.
struct OutputPointers {
  const OutputStage* stage;
  uint8_t* const* outputs;
  const uint8_t* const* residuals;
  const uint8_t* const* carried;
  const int64_t* row_terms;  // Null, or a number for each pixel that is added to all of its sums.
  ptrdiff_t count;
};

// The packed filters of neighbouring output channels, as [filter length / KR][NR][KR]. If the
// channels fit half of NR, the panel is only half as wide.
//
// Sums of 16-bit products may not fit int32. Such a wide sum is kept as two int32: `low` is the sum
// modulo 2^32, and `high` times 2^16 falls short of the sum by less than 2^31.
struct Panel {
  const uint8_t* weights;
  const void* bias;          // Floats, or int32 into which the input's zero point is folded.
  const int32_t* high_bias;  // Null unless the sums are wide.
  const float* multipliers;
  ptrdiff_t bytes;            // The size of the weights.
  ptrdiff_t first, channels;  // The output channels.
  // For wide sums: the products of this many steps fit int32 whatever the input.
  int32_t safe_steps;
  // By the Cauchy-Schwarz inequality, all of a pixel's sums fit int32 after all if its energy is
  // below this. The energy is the sum of the squares of its inputs, less their zero point.
  float safe_energy;
  // If this is 2, the weights were too large for that to be worth anything, and the panel has their
  // low bytes followed by their high bytes.
  int8_t planes;
  // If set, a scaled sum could leave int32, and so must be limited before it is rounded.
  bool needs_limit;
  // If set, every sum stays below 2^22, and when it is scaled fits int16 with room for a zero
  // point.
  bool is_small;
};

// Pixel p has `steps` steps of input at starts[p] + offsets[s], for each segment s.
struct IndirectionBuffer {
  const uint8_t* const* starts;
  const ptrdiff_t* offsets;
  ptrdiff_t segments, steps;
};

// The depthwise micro-kernels read their input from cells, one for each step. A cell holds one
// panel's channels of KR vertically adjacent pixels, as [NR][KR]. This describes one row of cells,
// and the KR rows of the input that it is filled from.
struct CellRow {
  const uint8_t* sources[4];
  ptrdiff_t strides[4];
  uint8_t* cells;
};

struct MicroKernel {
  using Run = void(const IndirectionBuffer&, const Panel&, const OutputPointers&);
  using Fill = void(const CellRow* rows, ptrdiff_t row_count, ptrdiff_t columns, ptrdiff_t first,
                    ptrdiff_t channels);

  // The types that it reads. The driver widens uint8 inputs to int16, or flips their top bit for
  // int8.
  DType input, weight;
  int mr, nr, kr, depth;
  int input_shift;  // It multiplies the input less this number, for which packing corrects the
                    // bias.
  // The first is for sums that fit int32, and the second for wide ones. Either may be null. With
  // weights of int8, the second always takes two planes.
  Run *run = nullptr, *run_wide = nullptr;
  // For a depthwise micro-kernel: these fill its cells from uint8, and from its own input type.
  Fill* fill_from_uint8 = nullptr;
  Fill* fill = nullptr;

  // If this is not 0, it is right only for weights whose bundles cannot overflow 16 bits.
  uint32_t bundle_mask = 0;
  // If set, it adds any two products of signed bytes in 16 bits, which -128 * -128 would overflow.
  bool excludes_least_weight = false;
  // If set, it reads fewer bytes of weights than the next entry but does more arithmetic, which
  // pays only where each weight is used for few pixels.
  bool is_for_few_pixels = false;
  // If set, its steps are so long that it pays only where the segments need no padding.
  bool needs_whole_steps = false;
  // If set, it rounds each product of floats, as the portable kernel does.
  bool is_unfused = false;
  // How many products it makes in the time that im2col takes to copy a short segment.
  int products_per_copy = 64;
};

inline constexpr int largest_sliding_window = 7;

// The rows of the input that the windows of one row of outputs read. A row in the padding is one
// pixel of padding with a stride of 0.
struct SlidingRow {
  const uint8_t* sources[largest_sliding_window];  // At column 0 and at `first_channel`.
  ptrdiff_t strides[largest_sliding_window];
  ptrdiff_t first_column;  // Where the first window begins, which is negative in the padding.
  ptrdiff_t columns, first_channel;
  uint32_t padding;  // Four bytes of it.
};

// A depthwise micro-kernel for one size of a square window and one horizontal stride. A packed
// filter has, for each KR rows of the window and each of its columns, the weights of those rows.
struct SlidingMicroKernel {
  MicroKernel shape;
  int size, stride;
  void (*run)(const SlidingRow&, std::span<const Panel>, const OutputPointers&);
};

// Winograd's F(4x4, 3x3) transforms a patch of 6 x 6 pixels into 36 points, which give 4 x 4
// outputs.
inline constexpr int patch_size = 6, patch_points = 36, patch_outputs = 4;

// The arguments of the 36 GEMMs, one for each point, that multiply a block of transformed patches
// by one panel.
struct PointGemms {
  const uint8_t* inputs;
  ptrdiff_t patch_pitch, point_pitch;  // In bytes.
  ptrdiff_t patches, steps;
  const uint8_t* weights;
  ptrdiff_t channels;
  void* sums;  // [patch][point][NR]
};

// The smallest layer for which Winograd is faster than the GEMM. With fewer patches, fetching the
// larger weights costs more than it saves, and with fewer channels in a group the transforms do.
struct WinogradMinimum {
  int64_t patches, inputs, outputs;
};

struct WinogradMicroKernels {
  MicroKernel gemm;  // The shape of `multiply`, whose inputs are int16 for uint8 pixels.
  WinogradMinimum minimum;
  // The input transform of one patch. It writes whole vectors of channels for each point, with
  // `pitch` bytes from one point to the next.
  void (*transform)(const uint8_t* const* pixels, ptrdiff_t channels, uint8_t* points,
                    ptrdiff_t pitch);
  void (*multiply)(const PointGemms&);
  // The output transform and the output stage. The pointers list the 16 pixels of each patch.
  void (*store)(const void* sums, const Panel&, const OutputPointers&);
};

// `count` things that lie `pitch` bytes apart.
struct Series {
  ptrdiff_t count = 1, pitch = 0;
};

// The lines of the input that staging copies at once. Each is some runs of `length` bytes. In the
// copy a line has `before` bytes of padding, then its runs, and then `after` bytes of padding.
struct Lines {
  const uint8_t* from;
  Series lines, runs;  // In the input.
  ptrdiff_t length;
  uint8_t* to;
  ptrdiff_t run_pitch, before, after;  // In the copy.
  uint32_t padding;                    // Four bytes of it.
};
// A copy may write this many bytes past its end.
inline constexpr int64_t copy_spill_bytes = 64;

// What a look at a panel of int16 finds, at each of the NR * KR places of its rows.
struct PanelSurvey {
  static constexpr int most_places = 64;
  int32_t sums[most_places];
  float energies[most_places];  // The sums of squares, but for rounding.
  int32_t least, most;          // Of all places.
};

// The micro-kernels of one instruction set. In each list the fastest comes first.
struct MicroKernels {
  using Copy = void(const Lines&);

  std::span<const MicroKernel> gemms, depthwise;
  std::span<const WinogradMicroKernels> winograd;
  std::span<const SlidingMicroKernel> sliding;

  // Fills the list with the address of each pixel of some rows.
  void (*list_pointers)(const uint8_t** list, const uint8_t* first, Series pixels, Series rows);
  Copy *copy, *copy_as_int8, *copy_as_int16;  // The last two convert from uint8.
  // Joins each pixel's segments, of `length` bytes, into a window. Windows lie `pitch` bytes apart.
  void (*im2col)(const IndirectionBuffer&, ptrdiff_t length, ptrdiff_t count, uint8_t* windows,
                 ptrdiff_t pitch);
  // Sets each pixel's term to `factor` times the sum of its inputs, as that micro-kernel takes
  // them. A segment has `length` inputs.
  void (*sum_rows)(const IndirectionBuffer&, const MicroKernel&, ptrdiff_t length, ptrdiff_t count,
                   int32_t factor, int64_t* terms);
  // Writes the energy of each pixel's int16 inputs (see Panel), or a little more.
  void (*measure_energy)(const IndirectionBuffer&, int32_t zero_point, ptrdiff_t length,
                         ptrdiff_t count, float* energies);
  void (*survey_panel)(const int16_t* weights, ptrdiff_t places, ptrdiff_t rows, PanelSurvey&);
  // Writes the products of `count` unpacked filters, `pitch` floats apart, with one row of inputs.
  void (*dot_products)(const float* inputs, const float* filters, ptrdiff_t pitch, ptrdiff_t length,
                       ptrdiff_t count, float* sums);
  void (*arrange_table)(const uint8_t* table, uint8_t* arranged);
  // If set, the CPU has AVX512-VBMI, with which the output stage looks up in a table as it is.
  bool permutes_bytes = false;
};

// The dispatcher. It returns null for an instruction set without tuned micro-kernels.
const MicroKernels* micro_kernels_for(Isa isa);

}  // namespace lamina::kernels
