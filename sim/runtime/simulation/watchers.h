#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <utility>

namespace podsim {

// Ends a watch when it is destroyed or reset.
using Watch = std::shared_ptr<void>;

enum class Told : uint8_t { kEarly, kLate };

// Those who want to be told of something: the early ones and then the late ones, each in the order
// that they asked.
template <typename News>
class Watchers {
 public:
  [[nodiscard]] Watch Add(std::function<void(const News&)> callback, Told told = Told::kEarly) {
    const Place place(told, added_);
    ++added_;
    callbacks_->emplace(place, std::move(callback));
    return Watch(this, [place, all = std::weak_ptr(callbacks_)](const Watchers*) {
      if (const auto callbacks = all.lock()) callbacks->erase(place);
    });
  }

  // A callback may end any watch, its own too.
  void Tell(const News& news) {
    auto next = callbacks_->begin();
    while (next != callbacks_->end()) {
      const auto [place, callback] = *next;
      callback(news);
      next = callbacks_->upper_bound(place);
    }
  }

 private:
  using Place = std::pair<Told, int64_t>;
  using Callbacks = std::map<Place, std::function<void(const News&)>>;

  // Shared, since a Watch may outlive this.
  std::shared_ptr<Callbacks> callbacks_ = std::make_shared<Callbacks>();
  int64_t added_ = 0;
};

}  // namespace podsim
