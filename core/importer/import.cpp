#include "core/importer/import.hpp"

#include "core/base/files.hpp"
#include "core/importer/caffe/caffe.hpp"
#include "core/importer/format.hpp"
#include "core/importer/onnx/onnx.hpp"
#include "core/importer/tflite/tflite.hpp"
#include "core/io/wire.hpp"

namespace lamina::core {

Graph import_model(const std::string& path, const ImportOptions& options) {
  return import_model(read_file(path), path, options);
}

Graph import_model(const Blob& bytes, const std::string& path, const ImportOptions& options) {
  const Format format = detect_format(as_text(bytes), path);
  check(format != Format::caffemodel,
        "{} holds a Caffe net's weights: give the .prototxt as the model, and this file with "
        "--weights",
        path);
  check(format == Format::prototxt || (options.weights.empty() && !options.random_weights),
        "{} holds its own weights: --weights and --random-weights are for Caffe's .prototxt", path);
  try {
    if (format == Format::prototxt) return caffe::import(as_text(bytes), path, options);
    if (format == Format::onnx) return onnx::import(as_text(bytes), path);
    return tflite::translate(tflite::read(as_text(bytes), path));
  } catch (const Malformed& error) {
    fail("{} {}", path, error.what());
  }
}

std::vector<Tensor> declared_tensors(const std::string& path) {
  const Blob bytes = read_file(path);
  const Format format = detect_format(as_text(bytes), path);
  if (format == Format::prototxt) return {};
  if (format == Format::onnx) return onnx::declared_tensors(as_text(bytes));
  std::vector<Tensor> tensors = tflite::read(as_text(bytes), path).tensors;
  // A converter that does not know a custom operator's shape declares no axes.
  std::erase_if(tensors, [](const Tensor& each) { return each.shape.size() == 0; });
  return tensors;
}

}  // namespace lamina::core
