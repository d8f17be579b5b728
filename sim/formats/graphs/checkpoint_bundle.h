// The tensors of a checkpoint, which TensorFlow calls a tensor bundle.

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "podsim_graph_def.pb.h"

#include "podsim/sim/base/limits.h"
#include "podsim/sim/model/tensor.h"
#include "podsim/sim/sharding/sharding.h"

namespace podsim {

// Each call throws BadInput.
class CheckpointBundle {
 public:
  // `prefix` is the checkpoint's path without ".index".
  explicit CheckpointBundle(const std::filesystem::path& prefix);

  // `slice` is as RestoreV2 takes it: "4 2 0,2:-" is two rows of a 4 by 2 tensor, and empty text is
  // the whole. Tensors are shape-only once their values would pass the limit on real memory.
  Tensor Read(const std::string& name, std::string_view slice);

 private:
  // A box of a variable that was saved by itself, and its key in the index.
  struct Piece {
    Tile box;
    std::string key;
  };

  // `name` is the variable's, for messages.
  proto::BundleEntry FindEntry(const std::string& key, const std::string& name) const;
  // Shape-only.
  Tensor TypeOf(const proto::BundleEntry& entry, const std::string& name) const;
  std::vector<Piece> PiecesOf(const proto::BundleEntry& entry, const Shape& shape,
                              const std::string& name) const;
  // The pieces must cover the wanted box, and each must overlap it.
  Bytes Assemble(const std::vector<Piece>& pieces, const Tile& wanted, DType dtype,
                 const std::string& name) const;
  Bytes ReadStored(const proto::BundleEntry& entry, int64_t size, const std::string& name) const;
  [[noreturn]] void Fail(const std::string& name, std::string_view problem) const;

  std::string prefix_;
  std::string index_path_;
  std::map<std::string, std::string> index_;
  proto::BundleHeader header_;
  int64_t memory_left_ = limits::kValueBytes;
};

}  // namespace podsim
