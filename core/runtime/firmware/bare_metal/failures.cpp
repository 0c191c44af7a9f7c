// Failures without exceptions: see base/attempt.hpp.
//
// With -fignore-exceptions, clang compiles `throw` to a call of __cxa_throw() and emits no
// handlers, cleanups or unwind tables. So the core, the wrapper and users' layers need no other
// sources than on Linux. Here that call becomes a longjmp().
#include <bits/functexcept.h>

#include <csetjmp>
#include <cstdlib>
#include <exception>
#include <typeinfo>

#include "core/base/attempt.hpp"
#include "core/runtime/firmware/bare_metal/support.hpp"

namespace lamina::core {
namespace {

struct Attempt {
  std::jmp_buf landing;
  Attempt* outer;
};

Attempt* innermost = nullptr;
const char* failure = nullptr;

[[noreturn]] void jump_with(const char* message) {
  // Outside the C API, only a plugin's static initializer can fail, and there is nobody to tell.
  if (innermost == nullptr) __builtin_trap();
  failure = message;
  std::longjmp(innermost->landing, 1);
}

}  // namespace

const char out_of_memory[] = "out of memory";

void fail_for_memory() {
  while (innermost != nullptr && innermost->outer != nullptr) innermost = innermost->outer;
  jump_with(out_of_memory);
}

[[gnu::noinline]] const char* failure_of(void (*call)(const void*), const void* body) {
#ifdef __ARM_FP
  // Older versions of newlib's setjmp() leave these out. This has the function save them itself.
  asm volatile("" ::: "d8", "d9", "d10", "d11", "d12", "d13", "d14", "d15");
#endif
  Attempt attempt;
  attempt.outer = innermost;
  innermost = &attempt;
  const char* message = nullptr;
  if (setjmp(attempt.landing) == 0) {
    call(body);
  } else {
    message = failure;
  }
  innermost = attempt.outer;
  return message;
}

}  // namespace lamina::core

// The C++ library's containers fail through these. Its own would link each kind of exception.
namespace std {
#define LAMINA_FAILS(name, message, ...) \
  [[gnu::weak]] void name(__VA_ARGS__) { lamina::core::jump_with(message); }
LAMINA_FAILS(__throw_bad_alloc, "out of memory", void)
LAMINA_FAILS(__throw_bad_array_new_length, "out of memory", void)
LAMINA_FAILS(__throw_length_error, what, const char* what)
LAMINA_FAILS(__throw_logic_error, what, const char* what)
LAMINA_FAILS(__throw_runtime_error, what, const char* what)
LAMINA_FAILS(__throw_out_of_range, what, const char* what)
LAMINA_FAILS(__throw_out_of_range_fmt, "an index is out of range", const char*, ...)
LAMINA_FAILS(__throw_bad_function_call, "an empty std::function was called", void)
}  // namespace std

// The names are those of the C++ ABI and of the C library.
extern "C" {

void* __cxa_allocate_exception(size_t bytes) noexcept { return operator new(bytes); }

[[noreturn]] void __cxa_throw(void* thrown, std::type_info* type, void (*)(void*)) {
  const bool is_standard = typeid(std::exception).__do_catch(type, &thrown, 1);
  lamina::core::jump_with(is_standard ? static_cast<std::exception*>(thrown)->what()
                                      : "it threw something that is no std::exception");
}

void abort() { lamina::core::jump_with("it called abort()"); }

[[noreturn]] void __assert_func(const char*, int, const char*, const char* condition) {
  lamina::core::jump_with(condition);
}

// The library's own objects refer to its unwinder, which would be linked although nothing calls it.
#define LAMINA_NEVER_CALLED(name)                            \
  [[noreturn]] void lamina_never_called_##name() asm(#name); \
  void lamina_never_called_##name() { abort(); }
LAMINA_NEVER_CALLED(__aeabi_unwind_cpp_pr0)
LAMINA_NEVER_CALLED(__aeabi_unwind_cpp_pr1)
LAMINA_NEVER_CALLED(__gxx_personality_v0)
LAMINA_NEVER_CALLED(__cxa_begin_catch)
LAMINA_NEVER_CALLED(__cxa_end_catch)
LAMINA_NEVER_CALLED(__cxa_end_cleanup)
LAMINA_NEVER_CALLED(__cxa_rethrow)
LAMINA_NEVER_CALLED(__cxa_free_exception)
LAMINA_NEVER_CALLED(__cxa_call_unexpected)
LAMINA_NEVER_CALLED(__cxa_pure_virtual)
LAMINA_NEVER_CALLED(_ZSt9terminatev)
// A std::exception_ptr stays null, since only a `catch` could set it.
LAMINA_NEVER_CALLED(_ZNSt15__exception_ptr13exception_ptr9_M_addrefEv)
LAMINA_NEVER_CALLED(_ZNSt15__exception_ptr13exception_ptr10_M_releaseEv)
LAMINA_NEVER_CALLED(_ZSt17rethrow_exceptionNSt15__exception_ptr13exception_ptrE)

// Firmware never exits, so static objects are never destroyed.
int __cxa_atexit(void (*)(void*), void*, void*) { return 0; }
int __aeabi_atexit(void*, void (*)(void*), void*) { return 0; }
void* __dso_handle = nullptr;
}
