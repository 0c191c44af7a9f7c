// The numbers of onnx.proto that Lamina reads or writes. Each message has a namespace, in which the
// fields keep their names from that file. See wire.hpp for why no generated code is used.
#pragma once

#include <cstdint>

namespace lamina::core::onnx {

// ModelProto
namespace model_field {
enum : uint32_t { ir_version = 1, graph = 7, opset_import = 8, functions = 25 };
}

// OperatorSetIdProto
namespace opset_field {
enum : uint32_t { domain = 1, version = 2 };
}

// GraphProto
namespace graph_field {
enum : uint32_t {
  node = 1,
  name = 2,
  initializer = 5,
  input = 11,
  output = 12,
  value_info = 13,
  sparse_initializer = 15
};
}

// NodeProto
namespace node_field {
enum : uint32_t {
  input = 1,
  output = 2,
  name = 3,
  op_type = 4,
  attribute = 5,
  domain = 7,
  overload = 8
};
}

// FunctionProto
namespace function_field {
enum : uint32_t {
  name = 1,
  input = 4,
  output = 5,
  node = 7,
  opset_import = 9,
  domain = 10,
  attribute_proto = 11,
  overload = 13
};
}

// AttributeProto
namespace attribute_field {
enum : uint32_t {
  name = 1,
  f = 2,
  i = 3,
  s = 4,
  t = 5,
  g = 6,
  floats = 7,
  ints = 8,
  strings = 9,
  tensors = 10,
  graphs = 11,
  tp = 14,
  type_protos = 15,
  type = 20,
  ref_attr_name = 21,
  sparse_tensor = 22,
  sparse_tensors = 23
};
}

// TensorProto
namespace tensor_field {
enum : uint32_t {
  dims = 1,
  data_type = 2,
  float_data = 4,
  int32_data = 5,
  string_data = 6,
  int64_data = 7,
  name = 8,
  raw_data = 9,
  double_data = 10,
  uint64_data = 11,
  external_data = 13,
  data_location = 14
};
}

// SparseTensorProto
namespace sparse_tensor_field {
enum : uint32_t { values = 1 };
}

// StringStringEntryProto
namespace string_entry_field {
enum : uint32_t { key = 1, value = 2 };
}

// ValueInfoProto
namespace value_info_field {
enum : uint32_t { name = 1, type = 2 };
}

// TypeProto
namespace type_field {
enum : uint32_t { tensor_type = 1 };
}

// TypeProto.Tensor
namespace tensor_type_field {
enum : uint32_t { elem_type = 1, shape = 2 };
}

// TensorShapeProto
namespace shape_field {
enum : uint32_t { dim = 1 };
}

// TensorShapeProto.Dimension
namespace dimension_field {
enum : uint32_t { dim_value = 1, dim_param = 2 };
}

// AttributeProto.AttributeType. Each type is named after the field that holds its value.
namespace attribute_type {
enum : int32_t { f = 1, i = 2, s = 3, t = 4, g = 5, floats = 6, ints = 7, strings = 8 };
}

// TensorProto.DataType. dtype_from_code() in tensor_proto.hpp knows the remaining types.
inline constexpr int64_t float32_code = 1;
inline constexpr int64_t uint8_code = 2;
inline constexpr int64_t int8_code = 3;
inline constexpr int64_t string_code = 8;
inline constexpr int64_t float16_code = 10;
inline constexpr int64_t float64_code = 11;
inline constexpr int64_t complex64_code = 14;
inline constexpr int64_t complex128_code = 15;
inline constexpr int64_t bfloat16_code = 16;
inline constexpr int64_t first_float8_code = 17;
inline constexpr int64_t last_float8_code = 20;
inline constexpr int64_t uint4_code = 21;
inline constexpr int64_t int4_code = 22;

// TensorProto.DataLocation
inline constexpr int64_t external_location = 1;

}  // namespace lamina::core::onnx
