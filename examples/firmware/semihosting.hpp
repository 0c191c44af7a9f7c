// Arm's semihosting, through which a debugger or an emulator lends its console and files to a core.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace semihosting {

inline intptr_t call(uint32_t operation, const void* argument) {
  register uintptr_t r0 asm("r0") = operation;
  register const void* r1 asm("r1") = argument;
#if __ARM_ARCH_PROFILE == 'M'
  asm volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
#else
  asm volatile("svc 0xab" : "+r"(r0) : "r"(r1) : "memory", "lr");
#endif
  return static_cast<intptr_t>(r0);
}

template <class... Words>
intptr_t call_with(uint32_t operation, Words... words) {
  const uintptr_t block[] = {(uintptr_t)words...};
  return call(operation, block);
}

inline void print(const char* text) { call(0x04, text); }

inline void print(uint64_t number) {
  char digits[21] = {};
  char* first = digits + 20;
  do {
    *--first = static_cast<char>('0' + number % 10);
  } while ((number /= 10) != 0);
  print(first);
}

[[noreturn]] inline void exit(int status) {
  constexpr uint32_t application_exit = 0x20026;
  for (;;) call_with(0x20, application_exit, status);
}

// A file of the host. It stays open until the program ends.
class File {
 public:
  enum class Mode : uint8_t { read = 1, write = 5 };

  File(const char* name, Mode mode) : handle_(call_with(0x01, name, mode, std::strlen(name))) {}

  // Both return whether all of the bytes were moved.
  bool read(void* data, size_t bytes) const { return call_with(0x06, handle_, data, bytes) == 0; }
  bool write(const void* data, size_t bytes) const {
    return call_with(0x05, handle_, data, bytes) == 0;
  }

 private:
  intptr_t handle_;
};

}  // namespace semihosting
