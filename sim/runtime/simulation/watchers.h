#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <utility>

namespace podsim {

// Ends a watch when it is destroyed or reset.
using Watch = std::shared_ptr<void>;

// Those who want to be told of something, in the order that they asked.
template <typename News>
class Watchers {
 public:
  [[nodiscard]] Watch Add(std::function<void(const News&)> callback) {
    const int64_t number = added_;
    ++added_;
    callbacks_->emplace(number, std::move(callback));
    return Watch(this, [number, all = std::weak_ptr(callbacks_)](const Watchers*) {
      if (const auto callbacks = all.lock()) callbacks->erase(number);
    });
  }

  // A callback may end any watch, its own too.
  void Tell(const News& news) {
    auto next = callbacks_->begin();
    while (next != callbacks_->end()) {
      const auto [number, callback] = *next;
      callback(news);
      next = callbacks_->upper_bound(number);
    }
  }

 private:
  using Callbacks = std::map<int64_t, std::function<void(const News&)>>;

  // Shared, since a Watch may outlive this.
  std::shared_ptr<Callbacks> callbacks_ = std::make_shared<Callbacks>();
  int64_t added_ = 0;
};

}  // namespace podsim
