// The importers turn an ONNX, Caffe or TFLite file into a Graph. They are the only part of the core
// that spells operator names.
//
// An importer only translates: it infers no shape and asks no plugin. The graph uses ONNX's
// operators wherever that needs no shapes. Other nodes keep the domain "caffe" or "tflite", or get
// the domain "lamina", and plugins deal with them once resolve() knows the shapes. A user's plugin
// therefore meets a custom layer on the same terms as a built-in plugin does.
//
// A model that is already quantized becomes an f32 graph as well. Each of its integer tensors is
// replaced by the real values that it stands for, with a *QDQ encoding* (Tensor::encoding) that
// records the integer type, scales and zero points. Such a tensor is *pinned*: the quantizer takes
// its encoding instead of calibrating it.
//
// Files are not trusted, so sizes, counts and nesting are limited. A fault in the file's structure
// stops the import. A node that merely cannot be supported is *refused*: it stays in the graph with
// the reason, since the user may still cut it away.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.hpp"

namespace lamina::core {

struct ImportOptions {
  std::string weights;          // The .caffemodel of a .prototxt.
  bool random_weights = false;  // Seeded weights, for a Caffe net that has none yet.
};

// Reads an ONNX, Caffe or TFLite file. The content decides the format, or failing that the
// extension. The nodes of the result are in topological order, and nodes and tensors have unique
// names. Only inputs and constants have types and shapes, with -1 for an open dimension. Throws
// Error, or Problems with every fault that the file has.
Graph import_model(const std::string& path, const ImportOptions& options = {});

// Reads a model from memory, which the graph does not refer to afterwards. `path` names the model
// in messages. External data is looked for beside that path, and is refused if the path names no
// file.
Graph import_model(const Blob& bytes, const std::string& path, const ImportOptions& options = {});

// The names, types and shapes that the file declares for its computed tensors, with -1 for an open
// extent. Such declarations are often stale, so compile() never relies on them. The file must be
// one that import_model() has read.
std::vector<Tensor> declared_tensors(const std::string& path);

// Turns ONNX's Quantize/Dequantize pairs and QLinear operators into f32 nodes whose tensors have
// QDQ encodings. Whatever cannot be expressed so, such as a scale that is not constant, stays as
// ordinary nodes. Call this on any model, after inputs are bound and outputs chosen and before
// resolve(). It changes the ids of tensors.
Graph import_encodings(Graph graph);

// A node that no plugin could run, such as one with control flow, stays in the graph, so that it
// can be cut away or be reported together with all other problems. This text attribute marks such a
// node and gives the reason.
inline constexpr std::string_view refusal_attribute = "lamina.refusal";

// Marks a refused node that chooses between two sets of values, as ONNX's If does. The refusal is
// dropped if its first input, the condition, turns out to be a constant. Its outputs are then the
// first half of its other inputs if the condition is true, and otherwise the second half.
inline constexpr std::string_view choice_attribute = "lamina.choice";

// A loop stands in the graph once, as its body between a head and a tail, and resolve() unrolls it.
// These attributes mark the two nodes.
// - The head reads the most iterations, a first condition, and the first value of each carried
//   tensor. The first two may be absent. It writes the iteration's number, the condition and the
//   carried values, for the body to read.
// - The tail reads the head's first output, the next condition, the next carried values, and any
//   further results. It writes the last carried values, and a list of each further result.
inline constexpr std::string_view loop_head_attribute = "lamina.loop_head";
inline constexpr std::string_view loop_tail_attribute = "lamina.loop_tail";

// A list is a tensor id that stands for several tensors, as an ONNX sequence does. Lists exist only
// until resolve(). This attribute marks a node that makes or reads one, and holds its ListUse.
inline constexpr std::string_view list_attribute = "lamina.list";
enum class ListUse {
  join,    // The output lists the inputs. An input that is a list gives its members.
  insert,  // The inputs are a list, a new member and its position.
  erase,   // The inputs are a list and a position, by default the last.
  read     // It is an ordinary node, which gets the members as inputs in place of a list.
};

}  // namespace lamina::core
