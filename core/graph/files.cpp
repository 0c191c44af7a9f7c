#include "core/graph/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace lamina::core {
namespace {

struct Descriptor {
  explicit Descriptor(int opened) : fd(opened) {}
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() {
    if (fd >= 0) ::close(fd);
  }
  int fd;
};

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

}  // namespace

Blob map_file(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (file.fd < 0 || ::fstat(file.fd, &status) != 0) {
    fail(path, " cannot be read: ", std::strerror(errno));
  }
  check(!S_ISDIR(status.st_mode), path, " is a folder, not a file");
  check(S_ISREG(status.st_mode), path, " is not a regular file");
  if (status.st_size == 0) return Blob::zeros(0);
  const auto size = static_cast<size_t>(status.st_size);
  void* mapped = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.fd, 0);
  if (mapped == MAP_FAILED) fail(path, " cannot be read: ", std::strerror(errno));
  const std::shared_ptr<const void> owner(mapped, [size](void* at) { ::munmap(at, size); });
  return {owner, static_cast<const std::byte*>(mapped), status.st_size};
}

std::string read_text(const std::string& path) {
  const Blob bytes = map_file(path);
  std::string_view content = as_text(bytes);
  check(!content.starts_with("\xFF\xFE") && !content.starts_with("\xFE\xFF"), path,
        " is UTF-16: save it as UTF-8");
  if (content.starts_with("\xEF\xBB\xBF")) content.remove_prefix(3);
  // To yaml-cpp a lone CR ends no line, so that a comment would swallow the rest of the file.
  std::string lines(content);
  for (size_t i = 0; i < lines.size(); ++i) {
    if (lines[i] == '\r' && lines[i + 1] != '\n') lines[i] = '\n';
  }
  return lines;
}

void write_file(const std::string& path, std::string_view bytes) {
  // Renaming over a device, such as /dev/null, would replace the device.
  struct stat status {};
  const bool in_place = ::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode);
  // A link stays, and what it points to is replaced.
  char resolved[PATH_MAX];
  const std::string target = ::realpath(path.c_str(), resolved) != nullptr ? resolved : path;
  const std::string draft = in_place ? path : text(target, ".", ::gettid(), ".part");
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (file.fd >= 0 && write_all(file.fd, bytes) &&
      (in_place || (::fsync(file.fd) == 0 && ::rename(draft.c_str(), target.c_str()) == 0))) {
    return;
  }
  const int cause = errno;
  if (!in_place) ::unlink(draft.c_str());
  fail(path, " cannot be written: ", std::strerror(cause));
}

}  // namespace lamina::core
