#include "runtime/os/unloads.hpp"

#include <link.h>

namespace cuguard::os {

void recount_unloads() {
  // The loader's lock is held in the callback, so the count never goes back.
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void*) {
        const auto count = static_cast<std::uint32_t>(info->dlpi_subs);
        if (count != unload_count()) detail::unloads = count;
        return 1;
      },
      nullptr);
}

}  // namespace cuguard::os
