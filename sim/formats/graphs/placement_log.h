// Reads what TensorFlow prints with log_device_placement:
//
//   PlacementLog log = LoadPlacementLog("train.log");
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace podsim {

struct PlacementLog {
  struct Entry {
    // In its canonical spelling.
    std::string device;
    int line = 0;
  };

  std::string file;
  // A log of several graphs may give one name several devices. The first two are kept.
  std::map<std::string, std::vector<Entry>, std::less<>> nodes;
};

// Other output in the file is passed over. Throws BadInput if no line places a node.
PlacementLog LoadPlacementLog(const std::filesystem::path& path);

}  // namespace podsim
