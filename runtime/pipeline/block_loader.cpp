#include "runtime/pipeline/block_loader.hpp"

#include "probe/host.hpp"

namespace baton {

BlockLoader::Outcome BlockLoader::load(Job& job) try {
  std::unique_ptr<BlockRunner> block = job.make(job.spec);
  job.to_free.clear();
  return_free_memory();
  block->load(job.stop, std::bind_front(&StageMeter::note_loading, &meter_));
  return block;
} catch (const std::exception&) {
  return current_failure();
}

void BlockLoader::work() {
  while (std::optional<Job> job = jobs_.pop()) {
    if (job->make && !job->stop.stop_requested()) job->finish(load(*job));
    meter_.note_loading({}, 0, 0);
    job.reset();
    return_free_memory();
  }
}

}  // namespace baton
