#include "core/runtime/linux/host_port.hpp"

#include <span>

#include "core/base/huge_page_pool.hpp"
#include "core/planning/transfer.hpp"

namespace lamina::core {

lamina_port HostPort::port() {
  lamina_port port{sizeof port, this};
  port.memory = [](void* self, int32_t, int64_t bytes) -> void* {
    return static_cast<HostPort*>(self)->memories_.emplace_back(HugePagePool().zeros(bytes)).data();
  };
  port.start = [](void*, int32_t, const lamina_transfer* transfer, int64_t* ticket,
                  lamina_error*) -> lamina_status {
    perform(*transfer);
    *ticket = 0;
    return LAMINA_OK;
  };
  port.start_list = [](void*, int32_t, const lamina_transfer* shape,
                       const lamina_list_entry* entries, int32_t count, int64_t* ticket,
                       lamina_error*) -> lamina_status {
    lamina_transfer each = *shape;
    for (const lamina_list_entry& entry : std::span(entries, count)) {
      each.source = entry.source;
      each.destination = entry.destination;
      perform(each);
    }
    *ticket = 0;
    return LAMINA_OK;
  };
  port.wait = [](void*, int32_t, int64_t, lamina_error*) -> lamina_status { return LAMINA_OK; };
  port.parallel = [](void* self, int32_t workers, void (*work)(void*, int32_t), void* argument) {
    static_cast<HostPort*>(self)->pool_.run(workers, work, argument);
  };
  return port;
}

}  // namespace lamina::core
