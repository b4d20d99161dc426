#include <list>

#include "runtime/pipeline/pipeline.hpp"
#include "runtime/pipeline/worker.hpp"
#include "tests/support/mentions.hpp"
#include "tests/support/seeded_file.hpp"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;

const SeededModel shape{.layers = 4, .inner_width = 2304};  // some tensors have two pieces
const Request request{seeded_tokens(8), 6, {.temperature = 1, .seed = 5}};
const std::string edited_tensor = "blk.3.ffn_up.weight";

Bytes bytes_of(const TensorSource& model, std::initializer_list<std::string_view> prefixes) {
  Bytes total = 0;
  for (const TensorInfo& tensor : model.index().tensors) {
    for (const std::string_view prefix : prefixes)
      total += tensor.name.starts_with(prefix) ? tensor.bytes() : 0;
  }
  return total;
}

// Where a fingerprint does not look.
void spoil(const fs::path& file, Bytes tensor_offset) {
  std::fstream(file, std::ios::in | std::ios::out)
          .seekp(static_cast<std::streamoff>(tensor_offset + 8192))
      << std::string(400'000, '9');
}

// Two nodes that cannot see the coordinator's model. Their caches outlast their workers.
struct BareNodes {
  struct Outcome {
    std::vector<Token> reply;
    std::vector<Bytes> received;  // by stage
  };

  Outcome run(const TensorSource& model, int cut = 2) {
    Network network(ClusterKey::generate());
    std::list<Worker> workers;
    Cluster cluster;
    Plan plan;
    for (const std::size_t node : {0, 1}) {
      const WorkerOptions options{.threads = 1, .cache_dir = cache(node)};
      const Address address =
          workers.emplace_back(network, Address{"127.0.0.1"}, options).address();
      cluster.nodes.push_back(
          {.address = address, .ckpt_dir = ckpt_dirs.at(node), .cache_quota = quota});
      plan.stages.push_back({node, address, 1 - static_cast<int>(node),
                             node == 0 ? LayerRange{0, cut} : LayerRange{cut, shape.layers}});
    }
    Fleet fleet(network, cluster, {.cache_dir = dir / "coordinator"});
    fleet.open_model(model);
    Pipeline pipeline(fleet, plan, {.context = 64, .micro_batch = 8});
    Outcome outcome{pipeline.generate(request)};
    for (const Node& node : cluster.nodes) {
      Connection worker = network.dial(node.address).get();
      worker.send(encode(AskStatus{}));
      outcome.received.push_back(receive<StageStatus>(worker, Seconds(60)).received_bytes);
    }
    return outcome;
  }

  fs::path cache(std::size_t node) const { return dir / std::to_string(node); }

  TempDir dir;
  std::array<std::string, 2> ckpt_dirs{dir / "none", dir / "none"};
  std::optional<Bytes> quota;
};

std::vector<Token> reply_from_copies(const SeededFile& file) {
  const auto [reply, received] =
      BareNodes{.ckpt_dirs = {file.dir.path(), file.dir.path()}}.run(file.source);
  CHECK(received == std::vector<Bytes>{0, 0});
  return reply;
}

}  // namespace

TEST_CASE("a node is sent its own tensors once, and then only what it lacks or has damaged") {
  const SeededFile file(shape);
  const std::vector<Token> expected = reply_from_copies(file);
  BareNodes nodes;
  const auto check_run = [&](int cut, const std::vector<Bytes>& received) {
    const BareNodes::Outcome outcome = nodes.run(file.source, cut);
    CHECK(outcome.reply == expected);
    CHECK(outcome.received[0] == received[0]);
    CHECK(outcome.received[1] == received[1]);
  };
  check_run(2, {bytes_of(file.source, {"token_embd", "rope", "blk.0", "blk.1"}),
                bytes_of(file.source, {"output", "rope", "blk.2", "blk.3"})});
  check_run(2, {0, 0});
  check_run(3, {bytes_of(file.source, {"blk.2"}), 0});

  const CacheEntry entry = list_cache(nodes.cache(1)).at(0);
  CHECK((entry.name == "model.gguf" && !entry.is_in_use));
  const TensorIndex layout =
      CachedModel(nodes.cache(1), {entry.name, entry.fingerprint, "", 0, file.source.index()})
          .index();
  spoil(entry.file, std::ranges::find(layout.tensors, edited_tensor, &TensorInfo::name)->offset);
  check_run(2, {0, weight_piece_bytes});

  // As if the transfer had been cut off before the last tensors, by name.
  fs::resize_file(entry.file,
                  std::ranges::find(layout.tensors, "output.weight", &TensorInfo::name)->offset);
  check_run(2, {0, bytes_of(file.source, {"output", "rope"})});
}

TEST_CASE("an edit that the fingerprint misses still reaches the caches") {
  const SeededFile file(shape);
  BareNodes nodes;
  const std::vector<Token> before = nodes.run(file.source).reply;
  const std::string fingerprint = file.source.fingerprint();
  spoil(file.path, file.source.find(edited_tensor)->offset);
  fs::last_write_time(file.path, fs::last_write_time(file.path) + std::chrono::seconds(1));
  REQUIRE(file.source.fingerprint() == fingerprint);
  const auto [reply, received] = nodes.run(file.source);
  CHECK(received == std::vector<Bytes>{0, weight_piece_bytes});
  CHECK(reply == reply_from_copies(file));
  CHECK(reply != before);
}

TEST_CASE("another node sends pieces too, and the coordinator corrects those that are wrong") {
  const SeededFile file(shape);
  const SeededFile damaged(shape);
  for (const TensorInfo& tensor : damaged.source.index().tensors) {
    if (!tensor.name.starts_with("blk.0") && tensor.bytes() > weight_piece_bytes)
      spoil(damaged.path, tensor.offset);
  }
  const std::vector<Token> expected = reply_from_copies(file);
  const Bytes own = bytes_of(file.source, {"output", "rope", "blk.1", "blk.2", "blk.3"});
  bool took_from_peer = false;  // the coordinator may be quick enough to send them all
  for (int attempt = 0; attempt < 20 && !took_from_peer; ++attempt) {
    BareNodes nodes;
    nodes.ckpt_dirs[0] = damaged.dir.path();
    const auto [reply, received] = nodes.run(file.source, 1);
    CHECK(reply == expected);
    took_from_peer = received.at(1) > own;
  }
  CHECK(took_from_peer);
}

TEST_CASE("a cache keeps to its quota: other models go, and then it refuses") {
  const SeededFile file(shape);
  SeededModel other_shape = shape;
  other_shape.seed = 2;
  const SeededFile other(other_shape);
  BareNodes nodes{.quota = bytes_of(file.source, {"output", "blk.1", "blk.2", "blk.3"}) + 200'000};
  nodes.run(other.source);
  nodes.run(file.source, 1);
  const std::vector<CacheEntry> entries = list_cache(nodes.cache(1));
  REQUIRE(entries.size() == 1);
  CHECK(entries[0].fingerprint == file.source.fingerprint());
  CHECK(entries[0].bytes <= *nodes.quota);

  check_refuses<Error>([] { BareNodes{.quota = megabyte}.run(SeededFile(shape).source); },
                       {"no room for", "cache_gb allows 1.00 MB"});
}

TEST_CASE("what another worker has open, or a block pages, is neither pruned nor trimmed") {
  const SeededFile file(shape);
  const TempDir dir;
  const TensorInfo& large = *file.source.find(edited_tensor);
  const ModelIndex index{"m", file.source.fingerprint(), "", large.bytes() + 100'000,
                         file.source.index()};
  std::optional<CachedModel> other(std::in_place, dir.path(), index);
  CachedModel own(dir.path(), index);
  const auto tensor = [&](const char* name) {
    return &*std::ranges::find(own.index().tensors, name, &TensorInfo::name);
  };
  own.write(*tensor("blk.0.ffn_up.weight"), 0, std::vector<std::byte>(large.bytes(), std::byte{1}));
  auto pager = std::make_shared<bool>();
  own.make_room({{tensor("blk.0.ffn_up.weight")}, pager}, 0);
  const auto make_room = [&] { own.make_room({{tensor("blk.1.ffn_up.weight")}}, large.bytes()); };
  CHECK_FALSE(remove_entry(list_cache(dir.path()).at(0)));
  check_refuses<Error>(make_room, {"no room"});
  other.reset();
  check_refuses<Error>(make_room, {"no room"});
  pager.reset();
  make_room();
  CHECK(list_cache(dir.path()).at(0).bytes < 100'000);
}

}  // namespace baton::testing
