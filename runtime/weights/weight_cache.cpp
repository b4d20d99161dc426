#include "runtime/weights/weight_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "probe/disk.hpp"

namespace baton {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view extension = ".weights";
constexpr std::string_view format_tag = "baton-weights-1";

// Of the header and of each tensor: no block of a file system then holds parts of two pieces.
constexpr Bytes alignment = 4096;

Bytes aligned(Bytes size) { return (size + alignment - 1) / alignment * alignment; }

fs::path weights_folder(const fs::path& cache_dir) { return cache_dir / "weights"; }

// Users share the lock, and whoever removes anything has it alone. Unlike flock()'s, a lock of this
// kind is kept if it cannot be raised.
bool lock(const Descriptor& file, short kind, int command = F_OFD_SETLK) {
  struct flock whole{.l_type = kind};
  return ::fcntl(file.get(), command, &whole) == 0;
}

bool is_locked(const Descriptor& file) {
  struct flock whole{.l_type = F_WRLCK};
  return ::fcntl(file.get(), F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

struct stat status_of(const Descriptor& file) {
  struct stat status{};
  ::fstat(file.get(), &status);
  return status;
}

void punch_hole(const Descriptor& file, Bytes offset, Bytes size) {
  ::fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(aligned(size)));
}

[[noreturn]] void fail_to_write(const fs::path& path, std::string_view cause) {
  throw Error("cannot write its cache of weights, {}: {}", path.string(), cause);
}

Descriptor open_shared(const fs::path& path) {
  if (std::error_code error; !fs::create_directories(path.parent_path(), error) && error)
    fail_to_write(path, error.message());
  for (;;) {
    Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (!file || !lock(file, F_RDLCK, F_OFD_SETLKW)) fail_to_write(path, system_error_text());
    if (status_of(file).st_nlink > 0) return file;  // else it was removed meanwhile
  }
}

Bytes cached_bytes(const fs::path& cache_dir) {
  Bytes total = 0;
  for (const CacheEntry& entry : list_cache(cache_dir)) total += entry.bytes;
  return total;
}

}  // namespace

std::vector<CacheEntry> list_cache(const fs::path& cache_dir) {
  std::vector<CacheEntry> entries;
  std::error_code absent;
  for (const auto& found : fs::directory_iterator(weights_folder(cache_dir), absent)) {
    const fs::path& path = found.path();
    if (path.extension() != extension) continue;
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) continue;
    std::string header(alignment, '\0');
    std::ifstream(path).read(header.data(), alignment);
    header.resize(std::min(header.size(), header.find('\0')));
    entries.push_back({path, path.stem(),
                       header.starts_with(format_tag) ? header.substr(header.find('\n') + 1) : "",
                       static_cast<Bytes>(status_of(file).st_blocks) * 512,
                       fs::last_write_time(path, absent), is_locked(file)});
  }
  std::ranges::sort(entries, {}, &CacheEntry::used_at);
  return entries;
}

bool remove_entry(const CacheEntry& entry) {
  const Descriptor file(::open(entry.file.c_str(), O_RDWR | O_CLOEXEC));
  return lock(file, F_WRLCK) && fs::remove(entry.file);
}

Bytes disk_for_cache(const fs::path& cache_dir) {
  return free_disk_bytes(weights_folder(cache_dir)) + cached_bytes(cache_dir);
}

CachedModel::CachedModel(fs::path cache_dir, const ModelIndex& model)
    : cache_dir_(std::move(cache_dir)), quota_(model.cache_quota), index_(model.index) {
  index_.files = {weights_folder(cache_dir_) / (model.fingerprint + std::string(extension))};
  std::ranges::sort(index_.tensors, {}, &TensorInfo::name);
  Bytes end = alignment;
  for (TensorInfo& tensor : index_.tensors)
    tensor.offset = std::exchange(end, end + aligned(tensor.bytes()));
  file_ = open_shared(index_.files.front());
  if (::ftruncate(file_.get(), static_cast<off_t>(end)) != 0)
    fail_to_write(index_.files.front(), system_error_text());
  std::string header = fmt::format("{}\n{:.200}", format_tag, model.name);
  header.resize(alignment);
  // Only a label. A full disk is dealt with when there are weights to store.
  std::ignore = ::pwrite(file_.get(), header.data(), header.size(), 0);
}

void CachedModel::drop_all_but(std::span<const TensorInfo* const> wanted) const {
  if (!lock(file_, F_WRLCK)) return;  // another worker may be reading any of it
  std::set<std::string> kept;
  for (const TensorDemand& demand : paged_) {
    for (const TensorInfo* tensor : demand.tensors) kept.insert(tensor->name);
  }
  for (const TensorInfo* tensor : wanted) kept.insert(tensor->name);
  for (const TensorInfo& tensor : index_.tensors) {
    if (!kept.contains(tensor.name)) punch_hole(file_, tensor.offset, tensor.bytes());
  }
  lock(file_, F_RDLCK);
}

void CachedModel::make_room(const TensorDemand& demand, Bytes missing) {
  ::futimens(file_.get(), nullptr);
  paged_.push_back({demand.tensors, demand.pager});
  std::erase_if(paged_, [](const TensorDemand& one) { return one.pager.expired(); });
  Bytes needed = 0;
  for (const TensorInfo* tensor : demand.tensors) needed += tensor->bytes();
  if (demand.filter) needed = missing;
  const Bytes disk = disk_for_cache(cache_dir_) / 10 * 9;  // a full disk breaks other programs
  const Bytes limit = quota_ > 0 ? std::min(quota_, disk) : disk;
  const auto fits = [&] { return missing == 0 || cached_bytes(cache_dir_) + missing <= limit; };
  if (needed <= limit) {  // else nothing is given up in vain
    for (const CacheEntry& entry : list_cache(cache_dir_)) {
      if (!fits()) remove_entry(entry);
    }
    if (!fits()) drop_all_but(demand.tensors);
  }
  if (fits()) return;
  throw Error("no room for {} more of weights in {}, which holds {}: {} allows {}",
              format_bytes(missing), weights_folder(cache_dir_).string(),
              format_bytes(cached_bytes(cache_dir_)), limit < disk ? "cache_gb" : "the free disk",
              format_bytes(limit));
}

void CachedModel::write(const TensorInfo& tensor, Bytes offset,
                        std::span<const std::byte> bytes) const {
  const Bytes start = tensor.offset + offset;
  for (Bytes done = 0; done < bytes.size();) {
    const ssize_t count =
        ::pwrite(file_.get(), &bytes[done], bytes.size() - done, static_cast<off_t>(start + done));
    if (count < 0 && errno != EINTR) {
      const std::string cause = system_error_text();
      punch_hole(file_, start, bytes.size());
      fail_to_write(index_.files.front(), cause);
    }
    done += std::max<ssize_t>(count, 0);
  }
}

void CachedModel::leave_page_cache() const {
  if (::fdatasync(file_.get()) != 0) fail_to_write(index_.files.front(), system_error_text());
  ::posix_fadvise(file_.get(), 0, 0, POSIX_FADV_DONTNEED);
}

}  // namespace baton
