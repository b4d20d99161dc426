#pragma once

#include <filesystem>

#include "base/file.hpp"
#include "runtime/weights/pieces.hpp"

namespace baton {

// A worker's cache has one sparse file for each model, with a place for every tensor and holes
// where it has none. Nothing else records what it holds, so nothing is out of date after a crash.
struct CacheEntry {
  std::filesystem::path file;
  std::string fingerprint;
  std::string name;
  Bytes bytes = 0;  // on disk
  std::filesystem::file_time_type used_at;
  bool is_in_use = false;  // by a worker that is running
};

// The least recently used first.
std::vector<CacheEntry> list_cache(const std::filesystem::path& cache_dir);

// False if it is in use.
bool remove_entry(const CacheEntry& entry);

// The free disk, and what the cache has taken of it.
Bytes disk_for_cache(const std::filesystem::path& cache_dir);

// One model's entry, which nobody removes while this lasts. Throws Error if it cannot be written.
class CachedModel {
 public:
  CachedModel(std::filesystem::path cache_dir, const ModelIndex& model);

  // With the entry as its one file.
  const TensorIndex& index() const { return index_; }

  // For `missing` more bytes of what is demanded. It removes other entries, and then this one's
  // other tensors, apart from any that are being paged. For one thread at a time.
  void make_room(const TensorDemand& demand, Bytes missing);

  // Any thread may. A failure leaves a hole.
  void write(const TensorInfo& tensor, Bytes offset, std::span<const std::byte> bytes) const;

  void leave_page_cache() const;

 private:
  void drop_all_but(std::span<const TensorInfo* const> wanted) const;

  std::filesystem::path cache_dir_;
  Bytes quota_;  // 0 for the default
  TensorIndex index_;
  Descriptor file_;
  std::vector<TensorDemand> paged_;
};

}  // namespace baton
