#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "runtime/model/tensor_source.hpp"

namespace baton {

struct OpenedModel {
  std::shared_ptr<const TensorSource> source;
  std::string identity;  // changes when its files do
  bool is_cached = false;
};

// The models that a worker's sessions and blocks have open. Thread-safe.
class OpenModels {
 public:
  using Source = std::shared_ptr<const TensorSource>;

  // The source with this identity that is open already, or else a new one.
  Source share(const std::string& fingerprint, const std::string& identity,
               const std::function<Source()>& open) {
    const std::scoped_lock lock(mutex_);
    entries_.remove_if([](const Entry& entry) { return entry.source.expired(); });
    for (const Entry& entry : entries_) {
      if (Source known = entry.source.lock(); known && entry.identity == identity) return known;
    }
    Source made = open();
    entries_.push_front({fingerprint, identity, made});
    return made;
  }

  // Null if there is none.
  Source find(const std::string& fingerprint) const {
    const std::scoped_lock lock(mutex_);
    for (const Entry& entry : entries_) {
      if (Source known = entry.source.lock(); known && entry.fingerprint == fingerprint)
        return known;
    }
    return nullptr;
  }

 private:
  struct Entry {
    std::string fingerprint;
    std::string identity;
    std::weak_ptr<const TensorSource> source;
  };

  mutable std::mutex mutex_;
  std::list<Entry> entries_;
};

}  // namespace baton
