// The messages between the bridge and worker.py, which has the same two classes. A message is a
// sequence of int64 numbers and of byte strings that follow their lengths, in the machine's order.
#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "lamina/refusal.hpp"

namespace lamina::python {

struct MessageWriter {
  void number(int64_t value) {
    content.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void bytes(std::string_view value) {
    number(std::ssize(value));
    content += value;
  }
  template <class T>
  void values(const T* first, int64_t count) {
    bytes({reinterpret_cast<const char*>(first), static_cast<size_t>(count) * sizeof(T)});
  }

  std::string content;
};

class MessageReader {
 public:
  explicit MessageReader(std::string content) : content_(std::move(content)) {}

  int64_t number() {
    int64_t value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
  // The result points into this object.
  std::string_view bytes() { return take(static_cast<size_t>(number())); }

 private:
  std::string_view take(size_t count) {
    if (count > content_.size() - position_) throw std::runtime_error("Python's answer is cut off");
    return std::string_view(content_).substr(std::exchange(position_, position_ + count), count);
  }

  std::string content_;
  size_t position_ = 0;
};

}  // namespace lamina::python
