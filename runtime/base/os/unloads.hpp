// After a library is unloaded its addresses may come to mean something else, so whatever is cached
// by address is cached under the count of unloads.
#pragma once

#include <atomic>
#include <cstdint>

namespace cuguard::os {
namespace detail {
inline constinit std::atomic<std::uint32_t> unloads{0};
}

inline std::uint32_t unload_count() { return detail::unloads.load(std::memory_order_relaxed); }

}  // namespace cuguard::os
