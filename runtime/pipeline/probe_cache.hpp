#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "planner/node_caps.hpp"

namespace baton {

// Measurements kept between runs, so that a cluster gets the same plan each time and starts at
// once. Keys name what was measured; entries last 30 days, or 10 minutes for a node that was busy.
class ProbeCache {
 public:
  // With no path, nothing is kept. A missing or damaged file is an empty cache.
  explicit ProbeCache(std::filesystem::path file);

  // Whether the node's speeds are known, those of `kernels` included.
  bool knows(const std::string& node, const std::vector<Kernel>& kernels) const;

  // Adds to what is known, and changes no figure that is.
  void add_speeds(const std::string& node, const NodeCaps& measured);

  // `fresh` with the known speeds. Its free memory and disk are a little under the real ones, and
  // stay as they were last time for as long as that is both true and close.
  NodeCaps steadied(const std::string& node, NodeCaps fresh);

  std::optional<LinkCaps> link(const std::string& pair) const;
  void add_link(const std::string& pair, const LinkCaps& measured);

  // Forgets every entry whose key starts with `prefix`.
  void forget(const std::string& prefix);

  // How old the oldest entry that was asked for is; 0 if all were measured just now.
  Seconds age() const { return age_; }

  // A cache that cannot be written only costs time, so this never throws.
  void save() const;

 private:
  template <typename Caps>
  struct Entry {
    std::int64_t measured_at = 0;  // Unix time
    Caps caps;
  };

  std::filesystem::path file_;
  std::int64_t now_;
  Seconds age_{0};
  bool changed_ = false;
  std::map<std::string, Entry<NodeCaps>> nodes_;
  std::map<std::string, Entry<LinkCaps>> links_;
};

}  // namespace baton
