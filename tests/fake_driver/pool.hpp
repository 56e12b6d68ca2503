// Storage for one kind of handle. The address freed last is given out first, so a stale handle
// names the newcomer at once.
#pragma once

#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

namespace fake {

enum class Life { live, freed, lost_with_context };

template <class Object, class Handle>
class Pool {
 public:
  Object& create() {
    if (free_.empty()) free_.push_back(std::allocator<Object>().allocate(1));
    Object* object = std::construct_at(free_.back());
    free_.pop_back();
    lives_[object] = Life::live;
    return *object;
  }

  // Makes the handle dead ahead of destroy(), while the object is being taken apart.
  void retire(Object& object, Life life = Life::freed) { lives_[&object] = life; }

  void destroy(Object& object, Life life = Life::freed) {
    retire(object, life);
    std::destroy_at(&object);
    free_.push_back(&object);
  }

  Life life(Handle handle) const {
    const auto found = lives_.find(handle);
    return found == lives_.end() ? Life::freed : found->second;
  }

  Object* find(Handle handle) const {
    if (life(handle) != Life::live) return nullptr;
    return static_cast<Object*>(const_cast<void*>(static_cast<const void*>(handle)));
  }

  static Handle handle(Object& object) { return reinterpret_cast<Handle>(&object); }

 private:
  std::unordered_map<const void*, Life> lives_;
  std::vector<Object*> free_;
};

}  // namespace fake
