#include "core/artifact/reader.hpp"
#include "core/artifact/verify.hpp"
#include "core/base/files.hpp"

namespace lamina::core {

void verify_container(std::span<const std::byte> bytes, const std::string& name) {
  const std::string_view file(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  check(!file.empty(), "{} is empty", name);
  check(
      !file.starts_with("version https://git-lfs"),
      "{} is a Git LFS pointer, not the file that it stands for: fetch that with \"git lfs pull\"",
      name);
  check(file.starts_with(artifact_magic) || artifact_magic.starts_with(file),
        "{} is not a Lamina artifact: make one with lamina compile", name);
  check(file.size() >= sizeof(ContainerHeader), "{} is truncated: it has only {} bytes", name,
        file.size());
  const ContainerHeader header = header_of(bytes);
  check(file.size() >= header.file_bytes, "{} is truncated: it has {} of {} bytes", name,
        file.size(), header.file_bytes);
  blame_file(name, [&] {
    check(file.size() == header.file_bytes && checksum_of(file) == header.checksum,
          "its checksum does not match");
    if (header.version > format_version)
      throw TooNew(fmt::format("format version {}", header.version));
    check(header.description_bytes <= header.file_bytes - sizeof header &&
              header.description_bytes < FLATBUFFERS_MAX_BUFFER_SIZE,
          "its description lies outside the file");
    const auto* description = reinterpret_cast<const uint8_t*>(bytes.data()) + sizeof header;
    // Tables may be shared, so a small file could make the verifier visit very many. A sound file
    // needs at least four bytes for each table, which gives the limit.
    flatbuffers::Verifier verifier(description, header.description_bytes, 16,
                                   header.description_bytes / 4);
    check(stored::VerifyArtifactBuffer(verifier), "its description is malformed");
  });
}

bool looks_like_artifact(const Blob& bytes) { return as_text(bytes).starts_with(artifact_magic); }

Artifact deserialize(const Blob& bytes, const std::string& name) {
  const std::span<const std::byte> file = bytes.as<std::byte>();
  verify_container(file, name);
  Artifact artifact;
  blame_file(name, [&] {
    const Reader reader(file, std::make_shared<const Blob>(bytes), Detail::all);
    artifact = reader.read(reader.root());
    verify_structure(artifact);
  });
  return artifact;
}

Artifact load_artifact(const std::string& path) {
  const InputFile file(path);
  // The header is read first, so that a large file of another kind is refused without being read.
  const Blob head = file.read(0, sizeof(ContainerHeader));
  return deserialize(looks_like_artifact(head) ? file.read(0, file.size()) : head, path);
}

}  // namespace lamina::core
