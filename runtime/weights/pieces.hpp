#pragma once

// The messages by which a node without the checkpoint gets its tensors. docs/weights.md has more.

#include <string>
#include <vector>

#include "base/address.hpp"
#include "runtime/model/tensor_source.hpp"
#include "transport/payload.hpp"

namespace baton {

// A tensor travels, and is checked, in pieces of this size.
inline constexpr Bytes weight_piece_bytes = 1 << 20;

inline constexpr std::string_view receiving_weights = "receiving weights";  // a step of progress
inline constexpr std::size_t most_suppliers = 8;

// For a worker that has no copy. Answered with ModelOpened.
struct ModelIndex {
  std::string name;
  std::string fingerprint;
  std::string edition;  // of the coordinator's files
  Bytes cache_quota = 0;
  TensorIndex index;  // without files or offsets
};

// Asks the coordinator for a connection with this label, so that weights hold up no step.
struct CallBack {
  std::string label;
};

// The first message on that connection: the workers that may have pieces.
struct Suppliers {
  std::vector<Address> peers;
};

struct AskWeights {
  std::string fingerprint;
  std::string tensor;
  Bytes offset = 0;
  std::uint64_t held = 0;  // the hash of what the asker has there, if anything
};

struct WeightPiece {
  std::uint64_t hash = 0;        // 0 if the sender lacks the piece
  std::vector<std::byte> bytes;  // none if the asker has them
};

void write(PayloadWriter& out, const ModelIndex& model);
void read(PayloadReader& in, ModelIndex& model);
void write(PayloadWriter& out, const WeightPiece& piece);
void read(PayloadReader& in, WeightPiece& piece);

// Never 0.
std::uint64_t piece_hash(std::span<const std::byte> bytes);

inline Bytes piece_size(const TensorInfo& tensor, Bytes offset) {
  return std::min(weight_piece_bytes, tensor.bytes() - offset);
}

// The tensor that is asked about. Throws Error if the model has no such piece.
const TensorInfo& tensor_of(const TensorSource& source, const AskWeights& ask);

// Throws likewise, or if the read fails.
WeightPiece read_piece(const TensorSource& source, const AskWeights& ask);

}  // namespace baton
