// The checksum is made right, as whoever forges a file would make it.
#include "core/artifact/container.hpp"
#include "core/artifact/excerpt.hpp"
#include "core/base/files.hpp"
#include "tests/fuzz/harness.hpp"

void lamina::fuzz::try_input(std::string_view bytes) {
  using namespace core;
  const Blob file = exact_copy(bytes);
  if (bytes.size() >= sizeof(ContainerHeader)) {
    ContainerHeader& header = file.as<ContainerHeader>()[0];
    header.file_bytes = bytes.size();
    header.checksum = checksum_of(as_text(file));
  }
  try {
    const StoredArtifact stored(file.as<std::byte>());
    stored.interface();
    stored.outline();
    for (int group = 0; group < std::min(stored.group_count(), 16); ++group)
      stored.group(group, Detail::verifying);
  } catch (const Error&) {
    // The reader of whole files gets its turn too.
  }
  run_everywhere(deserialize(file, "fuzzed.lam"));
}
