#include "runtime/weights/weight_server.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "runtime/pipeline/messages.hpp"

namespace baton {
namespace {

// A dead worker is noticed within the network's timeout. This bounds one that lives but is stuck.
constexpr Seconds worker_patience{3600};

}  // namespace

ModelCopy::ModelCopy(const TensorSource& model)
    : source(std::make_shared<TensorSource>(without_tokenizer(model.index()))),
      fingerprint(model.fingerprint()),
      edition(model.edition()) {}

WeightServer::WeightServer(Network& network, ModelCopy model,
                           const std::filesystem::path& cache_dir)
    : network_(network), model_(std::move(model)) {
  for (Bytes pieces = 0; const TensorInfo& tensor : model_.source->index().tensors)
    first_pieces_.push_back(
        std::exchange(pieces, pieces + tensor.bytes() / weight_piece_bytes + 1));
  if (cache_dir.empty()) return;
  std::error_code costs_only_time;
  std::filesystem::create_directories(cache_dir / "hashes-1", costs_only_time);
  hashes_ = Descriptor(::open((cache_dir / "hashes-1" / model_.fingerprint).c_str(),
                              O_RDWR | O_CREAT | O_CLOEXEC, 0600));
}

// A note is the hash mixed with the file's edition, and can only confirm what the worker holds. So
// one that is stale or damaged costs a read, and no more.
WeightPiece WeightServer::answer(const AskWeights& ask) const {
  if (ask.fingerprint != model_.fingerprint) throw Error("has another model");
  const TensorSource& source = *model_.source;
  const Bytes piece_number =
      first_pieces_[&tensor_of(source, ask) - source.index().tensors.data()] +
      ask.offset / weight_piece_bytes;
  const std::uint64_t edition = piece_hash(std::as_bytes(std::span(model_.edition)));
  std::uint64_t note = 0;
  const auto place = static_cast<off_t>(piece_number * sizeof note);
  if (ask.held != 0 && ::pread(hashes_.get(), &note, sizeof note, place) > 0 &&
      note == (ask.held ^ edition))
    return {ask.held};
  WeightPiece piece = read_piece(source, ask);
  note = piece.hash ^ edition;
  std::ignore = ::pwrite(hashes_.get(), &note, sizeof note, place);
  return piece;
}

void WeightServer::serve(Connection& worker) const try {
  const std::stop_callback on_stop(stop_.get_token(), [&] { worker.close(); });
  for (;;) worker.send(encode(answer(receive<AskWeights>(worker, worker_patience))));
} catch (const std::exception&) {
  if (worker.is_open()) worker.send(encode(current_failure()));
}

void WeightServer::call(const Address& worker, std::string label, Suppliers suppliers) {
  calls_.remove_if([](const std::future<void>& ended) {
    return ended.wait_for(Seconds(0)) == std::future_status::ready;
  });
  auto dialled = network_.dial(worker, std::move(label), stop_.get_token());
  calls_.push_back(std::async(std::launch::async, [this, dialled = std::move(dialled),
                                                   first = encode(std::move(suppliers))]() mutable {
    Connection connection = dialled.get();
    connection.send(first);
    serve(connection);
  }));
}

}  // namespace baton
