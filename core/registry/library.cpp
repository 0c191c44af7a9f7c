// The one file that includes Boost.DLL, which is slow to compile.
#define BOOST_DLL_USE_STD_FS
#include <elf.h>
#include <link.h>
#include <sys/stat.h>
#include <algorithm>
#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>
#include <map>
#include <mutex>

#include "core/base/files.hpp"
#include "core/base/paths.hpp"
#include "core/base/process.hpp"
#include "core/registry/abi_error.hpp"
#include "core/registry/builtin.hpp"
#include "core/registry/plugin.hpp"

namespace lamina::core {
namespace {

const char* name_of_machine(int machine) {
  switch (machine) {
    case EM_X86_64: return "x86-64";
    case EM_AARCH64: return "64-bit Arm";
    case EM_ARM: return "32-bit Arm";
    default: return "another CPU";
  }
}

// The dynamic loader reports a library of another architecture as "No such file or directory", so
// this check gives the true reason first.
void check_architecture(const std::string& path) {
#if defined(__aarch64__)
  constexpr int native = EM_AARCH64;
#elif defined(__arm__)
  constexpr int native = EM_ARM;
#else
  constexpr int native = EM_X86_64;
#endif
  // The headers of 32-bit and 64-bit files differ only after the field that names the machine.
  using Header = ElfW(Ehdr);
  const InputFile file(path);
  const Blob bytes = file.read(0, sizeof(Header));
  check(bytes.size() >= int64_t{sizeof(Header)} && as_text(bytes).starts_with(ELFMAG),
        "it is not a shared library");
  const Header& header = bytes.as<const Header>()[0];
  check(header.e_machine == native, "it was built for another architecture: {}, not {}",
        name_of_machine(header.e_machine), name_of_machine(native));
  // Loading a library that was cut short ends in a bus error. Its section headers come last.
  check(header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize <=
            static_cast<uint64_t>(file.size()),
        "it is truncated");
}

// The dynamic loader caches libraries by path, so after a plugin is rebuilt it would return the old
// code while any model still uses that. Each new file at a path therefore gets a new spelling of
// the path, with one more "./" in it.
std::filesystem::path name_for_loader(const std::string& path) {
  static ForkSafeMutex mutex;
  static std::map<std::string, std::vector<ino_t>> seen;
  const std::filesystem::path absolute = std::filesystem::absolute(path);
  struct stat status {};
  ::stat(path.c_str(), &status);

  const std::lock_guard lock(mutex);
  std::vector<ino_t>& files = seen[absolute];
  if (std::find(files.begin(), files.end(), status.st_ino) == files.end())
    files.push_back(status.st_ino);
  std::filesystem::path name = absolute.parent_path();
  for (size_t i = 0; files[i] != status.st_ino; ++i) name /= ".";
  return name / absolute.filename();
}

std::shared_ptr<boost::dll::shared_library> open_library(const std::string& path) {
  namespace mode = boost::dll::load_mode;
  check_architecture(path);
  // A library that was linked with -ffast-math turns on flush-to-zero when it is loaded.
  const DefaultFloatMode float_mode;
  auto library = std::make_shared<boost::dll::shared_library>();
  std::error_code failure;
  library->load(name_for_loader(path), mode::rtld_now | mode::rtld_local, failure);
  if (failure) {
    const char* reason = ::dlerror();
    fail("it cannot be loaded: {}", reason != nullptr ? reason : failure.message());
  }
  return library;
}

// The bridge of sdk/python makes a plugin of a Python file.
Plugin load_python_file(const std::string& path) {
  const std::string bridge_path = installation_root() + "/lib/lamina/python/bridge.so";
  check(std::filesystem::exists(bridge_path),
        "layers in Python need Lamina's toolchain, and this installation has only the runtime");
  const auto bridge = open_library(bridge_path);
  lamina_error error{};
  const lamina_plugin* described = bridge->get<const lamina_plugin*(const char*, lamina_error*)>(
      "lamina_python_open")(std::filesystem::absolute(path).c_str(), &error);
  check(described != nullptr, "{}", reason_in(error));
  std::shared_ptr<const lamina_plugin> owner(described, [bridge](const lamina_plugin* closed) {
    bridge->get<void(const lamina_plugin*)>("lamina_python_close")(closed);
  });
  Plugin plugin = read_plugin(described);
  plugin.path = path;
  plugin.library = std::move(owner);
  return plugin;
}

}  // namespace

Plugin load_plugin(const std::string& path) {
  if (is_python(path)) return load_python_file(path);
  // The plugin's entry point runs in the default mode too.
  const DefaultFloatMode float_mode;
  auto library = open_library(path);
  check(library->has("lamina_plugin_entry"), "it does not export lamina_plugin_entry");
  Plugin plugin = read_plugin(library->get<const lamina_plugin*()>("lamina_plugin_entry")());
  plugin.path = path;
  plugin.library = std::move(library);
  return plugin;
}

std::string installation_root() {
  // For code that is linked into the program itself, the loader gives argv[0], which may not be a
  // usable path.
  std::filesystem::path here = boost::dll::this_line_location();
  if (here.filename().string().find(".so") == std::string::npos) {
    here = boost::dll::program_location();
  }
  return std::filesystem::weakly_canonical(here).parent_path().parent_path();
}

std::string builtin_folder() { return installation_root() + "/lib/lamina/plugins"; }

bool is_builtin(const Plugin& plugin) {
  return plugin.name.starts_with("lamina.") &&
         (plugin.path.empty() || is_same_file(folder_of(plugin.path), builtin_folder()));
}

}  // namespace lamina::core
