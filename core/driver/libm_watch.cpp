#include "core/driver/libm_watch.hpp"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <map>

#include "core/base/files.hpp"

namespace lamina::core {
namespace {

// An undefined instruction. It raises SIGILL with its own address, and the handler resumes there.
#if defined(__x86_64__)
constexpr std::array<uint8_t, 2> undefined_instruction{0x0f, 0x0b};
#elif defined(__aarch64__)
constexpr std::array<uint8_t, 4> undefined_instruction{};
#else
// As one Arm instruction and as a Thumb one, this is permanently undefined.
constexpr std::array<uint8_t, 4> undefined_instruction{0xf0, 0xde, 0xf0, 0xe7};
#endif

// These have one right result for floats and for doubles. Long double differs between CPUs.
constexpr std::string_view reproducible_functions[] = {
    "ceil",      "copysign",    "fabs",  "fdim",       "finite",    "floor",    "fma",
    "fmax",      "fmin",        "fmod",  "fpclassify", "frexp",     "ilogb",    "isinf",
    "isnan",     "issignaling", "ldexp", "llrint",     "llround",   "logb",     "lrint",
    "lround",    "modf",        "nan",   "nearbyint",  "nextafter", "nextdown", "nextup",
    "remainder", "remquo",      "rint",  "round",      "roundeven", "scalbln",  "scalbn",
    "signbit",   "sqrt",        "trunc"};

bool is_reproducible(std::string_view name) {
  if (name.starts_with("__")) name.remove_prefix(2);
  if (name.ends_with("_finite")) name.remove_suffix(std::strlen("_finite"));
  if (name.starts_with("fe")) return true;  // These read and set the floating-point environment.
  const std::string_view of_double = name.ends_with('f') ? name.substr(0, name.size() - 1) : name;
  return std::any_of(std::begin(reproducible_functions), std::end(reproducible_functions),
                     [&](std::string_view each) { return each == name || each == of_double; });
}

// The names of the functions that a library exports, by their entry. It is empty unless the library
// is loaded.
std::map<uintptr_t, std::vector<std::string>> exported_functions(const char* library) {
  std::map<uintptr_t, std::vector<std::string>> functions;
  const std::unique_ptr<void, int (*)(void*)> handle(::dlopen(library, RTLD_NOW | RTLD_NOLOAD),
                                                     ::dlclose);
  const link_map* loaded = nullptr;
  if (!handle || ::dlinfo(handle.get(), RTLD_DI_LINKMAP, &loaded) != 0) return functions;
  const Blob file = read_file(loaded->l_name);
  const auto& header = file.as<const ElfW(Ehdr)>()[0];
  const std::span sections(reinterpret_cast<const ElfW(Shdr)*>(file.data() + header.e_shoff),
                           header.e_shnum);
  for (const ElfW(Shdr) & section : sections) {
    if (section.sh_type != SHT_DYNSYM) continue;
    const char* names = as_text(file).data() + sections[section.sh_link].sh_offset;
    const std::span symbols(reinterpret_cast<const ElfW(Sym)*>(file.data() + section.sh_offset),
                            section.sh_size / sizeof(ElfW(Sym)));
    for (const ElfW(Sym) & symbol : symbols) {
      const int kind = ELF64_ST_TYPE(symbol.st_info);
      if (symbol.st_shndx == SHN_UNDEF || (kind != STT_FUNC && kind != STT_GNU_IFUNC)) continue;
      // The loader chooses the code of an indirect function, by the CPU.
      const char* name = names + symbol.st_name;
      const uintptr_t entry = kind == STT_FUNC
                                  ? loaded->l_addr + symbol.st_value
                                  : reinterpret_cast<uintptr_t>(::dlsym(handle.get(), name));
      if (entry != 0) functions[entry].emplace_back(name);
    }
  }
  return functions;
}

struct Breakpoint {
  std::string function;
  char* entry = nullptr;
  std::array<uint8_t, undefined_instruction.size()> original{};

  void write(const std::array<uint8_t, undefined_instruction.size()>& code) const {
    std::memcpy(entry, code.data(), code.size());
    __builtin___clear_cache(entry, entry + code.size());
  }
};

std::vector<Breakpoint> make_breakpoints() {
  const auto page_bytes = static_cast<uintptr_t>(::sysconf(_SC_PAGESIZE));
  const auto is_shorter = [](const auto& a, const auto& b) { return a.size() < b.size(); };
  std::vector<Breakpoint> breakpoints;
  // The compiler turns loops of libm's functions into calls of libmvec.
  for (const char* library : {LIBM_SO, "libmvec.so.1"}) {
    for (const auto& [address, names] : exported_functions(library)) {
      if (std::any_of(names.begin(), names.end(), is_reproducible)) continue;
      // The lowest bit of an address marks Thumb code.
      const uintptr_t entry = sizeof(void*) == 4 ? address & ~uintptr_t{1} : address;
      const uintptr_t offset = entry % page_bytes;
      check(
          ::mprotect(reinterpret_cast<void*>(entry - offset), offset + undefined_instruction.size(),
                     PROT_READ | PROT_WRITE | PROT_EXEC) == 0,
          "calls of libm cannot be watched on this system: {}", std::strerror(errno));
      Breakpoint& point = breakpoints.emplace_back();
      point.function = *std::min_element(names.begin(), names.end(), is_shorter);
      point.entry = reinterpret_cast<char*>(entry);
      std::memcpy(point.original.data(), point.entry, point.original.size());
    }
  }
  return breakpoints;
}

const std::vector<Breakpoint>& breakpoints() {
  static const std::vector<Breakpoint> all = make_breakpoints();
  return all;
}

void remove_breakpoints() {
  for (const Breakpoint& point : breakpoints()) point.write(point.original);
}

std::atomic<const Breakpoint*> reached_breakpoint = nullptr;

void on_undefined_instruction(int, siginfo_t* info, void*) {
  for (const Breakpoint& point : breakpoints()) {
    if (point.entry != info->si_addr) continue;
    reached_breakpoint = &point;
    return remove_breakpoints();
  }
  std::signal(SIGILL, SIG_DFL);  // The instruction runs again, and now ends the process.
}

}  // namespace

std::optional<std::string> first_inexact_call(const std::function<void()>& work) {
  struct sigaction action {};
  action.sa_sigaction = on_undefined_instruction;
  action.sa_flags = SA_SIGINFO;
  ::sigaction(SIGILL, &action, nullptr);
  reached_breakpoint = nullptr;
  for (const Breakpoint& point : breakpoints()) point.write(undefined_instruction);
  try {
    work();
  } catch (...) {
    remove_breakpoints();
    throw;
  }
  remove_breakpoints();
  const Breakpoint* reached = reached_breakpoint;
  return reached == nullptr ? std::nullopt : std::optional(reached->function);
}

}  // namespace lamina::core
