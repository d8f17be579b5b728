// The elements form a Braun tree: element 0 is at the root, the odd ones in one subtree and the
// other even ones in the second. A change copies only the path to its element. No subtree is kept
// that has no element.

#include "podsim/sim/lowering/tf_interpreter/tensor_list.h"

#include <array>
#include <utility>

namespace podsim {

struct ListElements::Node {
  std::shared_ptr<const GraphValue> value;
  std::array<ListElements, 2> subtrees;
};

const GraphValue* ListElements::Find(int64_t index) const {
  if (root_ == nullptr) return nullptr;
  return index == 0 ? root_->value.get() : root_->subtrees[(index - 1) % 2].Find((index - 1) / 2);
}

const GraphValue* ListElements::FindAny() const {
  if (root_ == nullptr) return nullptr;
  if (root_->value != nullptr) return root_->value.get();
  return root_->subtrees[root_->subtrees[0].root_ != nullptr ? 0 : 1].FindAny();
}

ListElements ListElements::With(int64_t index, const GraphValue* value) const {
  Node node = root_ == nullptr ? Node() : *root_;
  if (index == 0) {
    node.value = value == nullptr ? nullptr : std::make_shared<const GraphValue>(*value);
  } else {
    ListElements& subtree = node.subtrees[(index - 1) % 2];
    subtree = subtree.With((index - 1) / 2, value);
  }
  ListElements changed;
  if (node.value || node.subtrees[0].root_ || node.subtrees[1].root_)
    changed.root_ = std::make_shared<const Node>(std::move(node));
  return changed;
}

ListElements ListElements::MergedWith(const ListElements& other, Merge merge) const {
  if (root_ == nullptr) return other;
  if (other.root_ == nullptr) return *this;
  Node node = *root_;
  if (const std::shared_ptr<const GraphValue>& theirs = other.root_->value)
    node.value =
        node.value ? std::make_shared<const GraphValue>(merge(*node.value, *theirs)) : theirs;
  for (const size_t side : {0, 1})
    node.subtrees[side] = node.subtrees[side].MergedWith(other.root_->subtrees[side], merge);
  ListElements merged;
  merged.root_ = std::make_shared<const Node>(std::move(node));
  return merged;
}

}  // namespace podsim
