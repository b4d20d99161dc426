#include "tests/model/reference_model.hpp"

#include <ggml.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

namespace baton::testing {
namespace {

using Row = std::vector<double>;

Row operator+(Row a, const Row& b) {
  for (std::size_t i = 0; i < b.size(); ++i) a[i] += b[i];
  return a;
}

Row slice(const Row& row, std::size_t index, std::size_t length) {
  return {row.data() + index * length, row.data() + (index + 1) * length};
}

class Reference {
 public:
  explicit Reference(const TensorSource& source)
      : metadata_(source.index().metadata),
        name_(metadata_.get<std::string>("general.architecture")) {
    for (const TensorInfo& tensor : source.index().tensors) {
      std::vector<float> values(tensor.elements());
      std::vector<std::byte> bytes(tensor.bytes());
      source.read(tensor, 0, bytes);
      if (const auto widen =
              ggml_get_type_traits(static_cast<ggml_type>(tensor.type.id))->to_float) {
        widen(bytes.data(), values.data(), tensor.elements());
      } else {
        source.read(tensor, 0, std::as_writable_bytes(std::span(values)));
      }
      weights_[tensor.name].assign_range(values);
    }
  }

  Row next(Token token, int position) {
    const auto width = count("embedding_length");
    Row x = slice(weights_["token_embd.weight"], token, width);
    if (name_ == "gpt2") x = x + slice(weights_["position_embd.weight"], position, width);
    for (std::size_t layer = 0; layer < count("block_count"); ++layer) {
      const std::string block = "blk." + std::to_string(layer) + '.';
      x = x + attention(block, norm(block + "attn_norm", x), position);
      x = x + feed_forward(block, norm(block + "ffn_norm", x));
    }
    const bool tied = !weights_.contains("output.weight");
    return linear(tied ? "token_embd" : "output", norm("output_norm", x));
  }

 private:
  std::size_t count(const char* key) const {
    return metadata_.get<std::int64_t>(name_ + '.' + key);
  }

  Row linear(const std::string& name, const Row& x) {
    const Row& matrix = weights_[name + ".weight"];
    Row y(matrix.size() / x.size());
    for (std::size_t i = 0; i < y.size(); ++i) {
      y[i] = std::transform_reduce(x.begin(), x.end(), &matrix[i * x.size()], 0.0);
    }
    return y + weights_[name + ".bias"];
  }

  Row norm(const std::string& name, Row x) {
    const double mean = name_ == "gpt2" ? std::reduce(x.begin(), x.end()) / x.size() : 0;
    for (double& value : x) value -= mean;
    const double power = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / x.size();
    const Row& gain = weights_[name + ".weight"];
    for (std::size_t i = 0; i < x.size(); ++i) x[i] *= gain[i] / std::sqrt(power + 1e-5);
    return x + weights_[name + ".bias"];
  }

  Row prepare_head(const std::string& norm_name, Row head, int position) {
    if (name_ == "gpt2") return head;
    if (name_ == "qwen3") head = norm(norm_name, head);
    const double base = metadata_.get_or(name_ + ".rope.freq_base", 10000.0);
    const double stretch = metadata_.get_or(name_ + ".rope.scaling.factor", 1.0);
    const Row& divisors = weights_["rope_freqs.weight"];
    const std::size_t pairs = head.size() / 2;
    for (std::size_t i = 0; i < pairs; ++i) {
      const double angle = position / stretch * std::pow(base, -1.0 * i / pairs) /
                           (divisors.empty() ? 1 : divisors[i]);
      double& a = head[name_ == "llama" ? 2 * i : i];
      double& b = head[name_ == "llama" ? 2 * i + 1 : i + pairs];
      std::tie(a, b) = std::pair(a * std::cos(angle) - b * std::sin(angle),
                                 a * std::sin(angle) + b * std::cos(angle));
    }
    return head;
  }

  Row attention(const std::string& block, const Row& x, int position) {
    const auto project = [&](const char* name, int third) {
      return name_ == "gpt2" ? slice(linear(block + "attn_qkv", x), third, x.size())
                             : linear(block + name, x);
    };
    const Row queries = project("attn_q", 0);
    const Row keys = project("attn_k", 1);
    const Row values = project("attn_v", 2);
    const std::size_t heads = count("attention.head_count");
    const std::size_t group = heads / count("attention.head_count_kv");
    const std::size_t length = x.size() / heads;
    Row mixed(x.size());
    for (std::size_t h = 0; h < heads; ++h) {
      auto& seen = seen_[{block, h}];
      seen.emplace_back(
          prepare_head(block + "attn_k_norm", slice(keys, h / group, length), position),
          slice(values, h / group, length));
      const Row query = prepare_head(block + "attn_q_norm", slice(queries, h, length), position);
      double total = 0;
      for (const auto& [key, value] : seen) {
        const double weight = std::exp(
            std::inner_product(key.begin(), key.end(), query.begin(), 0.0) / std::sqrt(length));
        total += weight;
        for (std::size_t i = 0; i < length; ++i) mixed[h * length + i] += weight * value[i];
      }
      for (std::size_t i = 0; i < length; ++i) mixed[h * length + i] /= total;
    }
    return linear(block + "attn_output", mixed);
  }

  Row feed_forward(const std::string& block, const Row& x) {
    Row up = linear(block + "ffn_up", x);
    if (name_ == "gpt2") {
      const double slope = std::sqrt(2 / std::numbers::pi);
      for (double& u : up) u *= 0.5 * (1 + std::tanh(slope * (u + 0.044715 * u * u * u)));
    } else {
      const Row gate = linear(block + "ffn_gate", x);
      for (std::size_t i = 0; i < up.size(); ++i) up[i] *= gate[i] / (1 + std::exp(-gate[i]));
    }
    return linear(block + "ffn_down", up);
  }

  const Metadata& metadata_;
  std::string name_;
  std::map<std::string, Row> weights_;
  std::map<std::pair<std::string, std::size_t>, std::vector<std::pair<Row, Row>>> seen_;
};

}  // namespace

std::vector<float> reference_logits(const TensorSource& source, const std::vector<Token>& tokens) {
  Reference reference(source);
  std::vector<float> logits;
  for (int position = 0; const Token token : tokens) {
    const Row row = reference.next(token, position++);
    logits.append_range(row);
  }
  return logits;
}

}  // namespace baton::testing
