#pragma once

#include <future>
#include <list>

#include "runtime/weights/pieces.hpp"
#include "transport/network.hpp"

namespace baton {

// The coordinator's copy of the model, which every other must equal.
struct ModelCopy {
  explicit ModelCopy(const TensorSource& model);

  const std::filesystem::path& file() const { return source->index().files.front(); }

  std::shared_ptr<const TensorSource> source;  // without the tokenizer
  std::string fingerprint;
  std::string edition;
};

// Answers workers' questions about the coordinator's copy, each on a connection and a thread of its
// own. It notes the pieces' hashes in `cache_dir`, if given, so that a warm start reads no weights.
class WeightServer {
 public:
  WeightServer(Network& network, ModelCopy model, const std::filesystem::path& cache_dir);
  ~WeightServer() { stop_.request_stop(); }

  // Returns at once. The worker hears of whatever goes wrong.
  void call(const Address& worker, std::string label, Suppliers suppliers);

 private:
  void serve(Connection& worker) const;
  WeightPiece answer(const AskWeights& ask) const;

  Network& network_;
  const ModelCopy model_;
  std::vector<Bytes> first_pieces_;  // by tensor
  Descriptor hashes_;
  std::stop_source stop_;
  std::list<std::future<void>> calls_;
};

}  // namespace baton
