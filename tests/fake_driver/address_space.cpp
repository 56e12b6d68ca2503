#include "address_space.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "context.hpp"
#include "os/os.hpp"
#include "ranges.hpp"

namespace fake {
namespace {

// qemu takes time for each page that is reserved.
constexpr std::size_t least_arena = std::size_t{1} << 27;
constexpr std::size_t largest_reservation = std::size_t{1} << 46;

// Never returned to the system, so the host's own mappings cannot take a freed address.
auto& arenas = *new std::vector<FreeRanges>;
auto& page_table = *new std::map<CUdeviceptr, Mapping>;
auto& bytes_in_use = *new std::map<CUdevice, std::size_t>;

// Visits each mapping's part of the range.
template <class Visit>
void for_each_mapped_part(CUdeviceptr base, std::size_t size, CUmemAccess_flags access,
                          Visit visit) {
  for (std::size_t done = 0; done < size;) {
    const auto found = range_holding(page_table, base + done);
    require(found != page_table.end() && found->second.access >= access,
            CUDA_ERROR_ILLEGAL_ADDRESS);
    const Mapping& mapping = found->second;
    const std::size_t offset = base + done - found->first;
    const std::size_t part = std::min(size - done, mapping.size - offset);
    require(visit(mapping, static_cast<char*>(mapping.pages) + offset, done, part),
            CUDA_ERROR_ILLEGAL_ADDRESS);
    done += part;
  }
}

}  // namespace

CUdeviceptr reserve_addresses(std::size_t size, std::size_t alignment, CUdeviceptr hint) {
  require(size < largest_reservation && alignment < largest_reservation, CUDA_ERROR_OUT_OF_MEMORY);
  alignment = std::max(alignment, granularity);
  for (FreeRanges& arena : arenas) {
    if (hint % alignment == 0 && arena.take_at(hint, size)) return hint;
  }
  for (FreeRanges& arena : arenas) {
    if (const CUdeviceptr base = arena.take(size, alignment)) return base;
  }
  const std::size_t arena_size = std::max(size, least_arena);
  const CUdeviceptr start = address_of(os::reserve_pages(arena_size + alignment));
  require(start != 0, CUDA_ERROR_OUT_OF_MEMORY);
  return arenas.emplace_back(round_up(start, alignment), arena_size).take(size, alignment);
}

void free_addresses(CUdeviceptr base, std::size_t size) {
  for (FreeRanges& arena : arenas) {
    if (arena.covers(base)) arena.give_back(base, size);
  }
}

bool is_driver_address(CUdeviceptr address) {
  return std::ranges::any_of(arenas, [&](const FreeRanges& it) { return it.covers(address); });
}

void map_for_device(CUdeviceptr base, const Mapping& mapping) { page_table[base] = mapping; }
void unmap_for_device(CUdeviceptr base) { page_table.erase(base); }

Mapping* mapping_holding(CUdeviceptr address) {
  const auto found = range_holding(page_table, address);
  return found == page_table.end() ? nullptr : &found->second;
}

void device_read(void* buffer, CUdeviceptr from, std::size_t size) {
  for_each_mapped_part(from, size, CU_MEM_ACCESS_FLAGS_PROT_READ,
                       [&](const Mapping& mapping, char* pages, size_t done, size_t part) {
                         char* to = static_cast<char*>(buffer) + done;
                         if (mapping.host_may_protect) return os::read_memory(to, pages, part);
                         std::memcpy(to, pages, part);
                         return true;
                       });
}

void device_write(CUdeviceptr to, const void* buffer, std::size_t size) {
  for_each_mapped_part(to, size, CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
                       [&](const Mapping& mapping, char* pages, size_t done, size_t part) {
                         const char* from = static_cast<const char*>(buffer) + done;
                         if (mapping.host_may_protect) return os::write_memory(pages, from, part);
                         std::memcpy(pages, from, part);
                         return true;
                       });
}

std::size_t free_device_memory(CUdevice device) { return device_memory - bytes_in_use[device]; }

void take_device_memory(CUdevice device, std::size_t size) {
  require(size <= free_device_memory(device), CUDA_ERROR_OUT_OF_MEMORY);
  bytes_in_use[device] += size;
}

void return_device_memory(CUdevice device, std::size_t size) { bytes_in_use[device] -= size; }

}  // namespace fake
