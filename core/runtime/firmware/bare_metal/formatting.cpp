// As much of fmt and of snprintf() as messages need. The libraries' own would take tens of
// kilobytes of flash, and the C library's also takes a heap.
#include <cmath>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <string>

#include "core/base/format.hpp"

namespace lamina::core {
namespace {

// A number as text, padded with zeros to `width`.
class Number {
 public:
  Number(unsigned long long magnitude, bool is_negative, unsigned base, int width) {
    begin_ = end_ = text_ + sizeof text_;
    do {
      *--begin_ = "0123456789abcdef"[magnitude % base];
    } while ((magnitude /= base) != 0 || (end_ - begin_ < width && begin_ > text_ + 1));
    if (is_negative) *--begin_ = '-';
  }
  Number(long long number, unsigned base, int width)
      : Number(number < 0 ? 0ULL - number : number, number < 0, base, width) {}

  // Six significant digits at most, as with "%g". The last one may be off by one.
  explicit Number(float number) {
    begin_ = end_ = text_;
    if (number < 0) append("-");
    number = std::fabs(number);
    if (!std::isfinite(number) || number == 0) {
      append(number == 0 ? "0" : std::isnan(number) ? "nan" : "inf");
      return;
    }
    int exponent = 5;  // That of the first digit.
    for (; number >= 999999.5F; ++exponent) number /= 10;
    for (; number < 99999.95F; --exponent) number *= 10;
    // The number is positive, and lround() would cost flash.
    // NOLINTNEXTLINE(bugprone-incorrect-roundings)
    const Number rounded(static_cast<int>(number + 0.5F), 10, 0);
    std::string_view digits = rounded;
    const bool is_plain = exponent >= -4 && exponent < 6;
    const int whole = is_plain ? exponent + 1 : 1;
    while (std::ssize(digits) > whole && digits.back() == '0') digits.remove_suffix(1);
    if (whole <= 0) append({"0.000", static_cast<size_t>(2 - whole)});
    for (int i = 0; i < std::ssize(digits); ++i) {
      if (i == whole && i > 0) append(".");
      *end_++ = digits[i];
    }
    if (is_plain) return;
    append(exponent < 0 ? "e-" : "e+");
    append(Number(std::abs(exponent), 10, 2));
  }

  operator std::string_view() const { return {begin_, end_}; }

 private:
  void append(std::string_view text) { end_ = std::copy(text.begin(), text.end(), end_); }

  char text_[24];
  char *begin_, *end_;
};

// Writes one argument of fmt::format(). Of its format, only "02x" is understood.
struct ArgumentWriter {
  template <class T>
  void operator()(T value) const {
    if constexpr (std::is_same_v<T, fmt::basic_format_arg<fmt::format_context>::handle>) {
      fmt::format_parse_context no_format("");
      value.format(no_format, context);
    } else if constexpr (std::is_same_v<T, const char*>) {
      write(value);
    } else if constexpr (std::is_same_v<T, fmt::string_view>) {
      write({value.data(), value.size()});
    } else if constexpr (std::is_same_v<T, char>) {
      write({&value, 1});
    } else if constexpr (std::is_floating_point_v<T>) {
      write(Number(static_cast<float>(value)));
    } else if constexpr (std::is_integral_v<T>) {
      write(
          Number(static_cast<long long>(value), is_hexadecimal ? 16 : 10, is_hexadecimal ? 2 : 0));
    }
  }
  [[gnu::noinline]] void write(std::string_view text) const {
    std::copy(text.begin(), text.end(), context.out());
  }

  fmt::format_context& context;
  bool is_hexadecimal;
};

}  // namespace
}  // namespace lamina::core

std::string fmt::vformat(string_view format, format_args args) {
  std::string text;
  auto buffer = detail::get_buffer<char>(std::back_inserter(text));
  format_context context(appender(buffer), args);
  int next = 0;
  for (const char* at = format.begin(); at != format.end(); ++at) {
    const bool is_doubled = (*at == '{' || *at == '}') && at + 1 != format.end() && at[1] == *at;
    if (*at != '{' || is_doubled) {
      buffer.push_back(is_doubled ? *at++ : *at);
      continue;
    }
    at = std::find(at, format.end(), '}');
    visit_format_arg(lamina::core::ArgumentWriter{context, at[-1] == 'x'}, args.get(next++));
  }
  text.resize(buffer.size());
  return text;
}

// Widths and precisions are read, and then ignored for numbers.
extern "C" int vsnprintf(char* out, size_t room, const char* format, va_list args) {
  using lamina::core::Number;
  size_t length = 0;
  const auto write = [&](std::string_view text) {
    for (const char c : text) {
      if (++length < room) out[length - 1] = c;
    }
  };
  for (const char* at = format; *at != '\0'; ++at) {
    if (*at != '%') {
      write({at, 1});
      continue;
    }
    int longs = 0;
    size_t most = SIZE_MAX;
    for (++at; *at != '\0' && std::strchr("-+ #.*0123456789hljzt", *at) != nullptr; ++at) {
      if (*at == '*') most = va_arg(args, int);
      longs += *at == 'l' ? 1 : *at == 'j' ? 2 : 0;
    }
    const auto next_signed = [&] {
      return longs > 1 ? va_arg(args, long long) : va_arg(args, long);
    };
    switch (*at) {
      case '\0': --at; break;
      case '%': write("%"); break;
      case 's': {
        const char* text = va_arg(args, const char*);
        write({text, strnlen(text, most)});
        break;
      }
      case 'c': {
        const char c = static_cast<char>(va_arg(args, int));
        write({&c, 1});
        break;
      }
      case 'd':
      case 'i': write(Number(next_signed(), 10, 0)); break;
      case 'e':
      case 'f':
      case 'g': write(Number(static_cast<float>(va_arg(args, double)))); break;
      default: {
        const unsigned long long bits = next_signed() & (longs > 1 ? ~0ULL : ~0UL);
        write(Number(bits, false, *at == 'u' ? 10 : 16, 0));
      }
    }
  }
  if (room > 0) out[std::min(length, room - 1)] = '\0';
  return static_cast<int>(length);
}

extern "C" int snprintf(char* out, size_t room, const char* format, ...) {
  va_list args;
  va_start(args, format);
  const int length = vsnprintf(out, room, format, args);
  va_end(args);
  return length;
}
