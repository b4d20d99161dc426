#include <deque>

#include "runtime/pipeline/cache_exchange.hpp"
#include "tests/support/hash_model.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

using Mode = MoveCache::Mode;

constexpr Ticket link = 1;
constexpr Ticket source = 2;
constexpr Ticket target = 3;
constexpr Ticket move = 4;
constexpr Bytes token_bytes = 100'000;

// Its cache is as large on the wire as it claims, but for a state in each layer at position 12.
struct BulkyBlock : HashBlock {
  BulkyBlock(const BlockSpec& spec, Bytes state) : HashBlock(spec, true), state_bytes(state) {}

  std::optional<Bytes> cache_bytes_per_token() const override { return 2 * token_bytes; }

  std::vector<std::byte> save_cache(const CacheSpan& span) override {
    std::vector<std::byte> bytes = HashBlock::save_cache(span);
    bytes.resize(bytes.size() + padding(span));
    return bytes;
  }

  void restore_cache(const CacheSpan& span, std::span<const std::byte> bytes) override {
    HashBlock::restore_cache(span, bytes.first(bytes.size() - padding(span)));
  }

  Bytes padding(const CacheSpan& span) const {
    const bool has_state = span.begin < 12 && span.end >= 12;
    return (span.end - span.begin) * token_bytes + (has_state ? state_bytes : 0);
  }

  Bytes state_bytes;
};

// A worker with at most one block, whose odd layers are recurrent.
struct Side {
  explicit Side(Ticket own_block, Bytes spare = 0) : name(own_block) {
    exchange.set_spare_bytes(spare);
  }

  void load(int layers = 2, Bytes state_bytes = 0) {
    const Load order{name, {{0, layers}, StageRole::single, {.context = 128, .streams = 2}}};
    block.emplace(std::make_unique<BulkyBlock>(order.block, state_bytes), order);
  }

  Token run(int slot, int position, int count) {
    Step step{.batch = {{{slot, position, count, 1}}}, .draws = {{}}};
    for (int i = 0; i < count; ++i) step.batch.tokens.push_back((slot + position + i) % 7);
    Token chosen = no_choice;
    block->run(step,
               [&](const Message& out) { chosen = std::get<StepResult>(out).choices[0].token; });
    exchange.note_change(name, slot, position);
    exchange.pump();
    return chosen;
  }

  int held(int slot) const { return static_cast<int>(block->ledger().tokens(slot).size()); }

  void take(Message message) {
    if (auto* piece = std::get_if<CachePiece>(&message)) exchange.receive(link, std::move(*piece));
    if (const auto* fence = std::get_if<CacheFence>(&message)) exchange.receive(link, *fence);
    if (const auto* pull = std::get_if<MoveCache>(&message)) exchange.serve_pull(*pull);
    exchange.pump();
  }

  Ticket name;
  std::optional<StageRunner> block;
  std::deque<Frame> sent;
  Bytes largest_sent = 0;
  std::vector<Ticket> done;
  CacheExchange exchange{
      {[this](Ticket wanted) { return wanted == name && block ? &*block : nullptr; },
       [this](Ticket, const Message& message) {
         sent.push_back(encode(message));
         largest_sent = std::max<Bytes>(largest_sent, sent.back().payload.size());
       },
       [this](Ticket ticket) { done.push_back(ticket); }}};
};

void deliver_all(Side& a, Side& b) {
  a.exchange.pump();
  while (!a.sent.empty() || !b.sent.empty()) {
    for (const Frame& frame : std::exchange(a.sent, {})) b.take(decode(frame));
    for (const Frame& frame : std::exchange(b.sent, {})) a.take(decode(frame));
  }
}

MoveCache order(Mode mode, std::vector<int> slots = {0, 1}) {
  return {move, mode, link, source, target, {0, 2}, std::move(slots)};
}

void check_continues_alike(Side& a, Side& b, int slot, int position) {
  for (int i = 0; i < 8; ++i) CHECK(b.run(slot, position + i, 1) == a.run(slot, position + i, 1));
}

struct Pair {
  explicit Pair(Bytes spare = 0) : holder(source, spare), receiver(target, spare) {
    holder.load();
    holder.run(0, 0, 50);
    holder.run(1, 0, 30);
  }

  Side holder;
  Side receiver;
};

}  // namespace

TEST_CASE("a push that is waited for moves the requests named, recurrent state too") {
  Pair both;
  auto& [holder, receiver] = both;
  receiver.load();
  holder.exchange.order(order(Mode::push_and_wait, {0}));
  holder.exchange.pump();
  CHECK(holder.done.empty());
  deliver_all(holder, receiver);
  CHECK(holder.done == std::vector{move});
  CHECK((receiver.held(0) == 50 && receiver.held(1) == 0));
  check_continues_alike(holder, receiver, 0, 50);
}

TEST_CASE("a receiver that lags costs the sender one window, and catches up through a rollback") {
  Pair both;
  auto& [holder, receiver] = both;
  receiver.load();
  holder.exchange.order(order(Mode::push_behind));
  for (int position = 50; position < 100; ++position) holder.run(0, position, 1);
  Bytes queued = 0;
  for (const Frame& frame : holder.sent) queued += frame.payload.size();
  CHECK((queued >= 2 * megabyte && queued < 4 * megabyte));

  deliver_all(holder, receiver);
  holder.run(0, 60, 3);
  deliver_all(holder, receiver);
  CHECK(holder.done.empty());
  CHECK(receiver.block->holding(0).checkpoints == holder.block->holding(0).checkpoints);
  check_continues_alike(holder, receiver, 0, 63);
  check_continues_alike(holder, receiver, 1, 30);
}

TEST_CASE("pieces that come before their block wait in host memory, within the budget") {
  Pair both(40 * megabyte);
  auto& [holder, receiver] = both;
  holder.exchange.order(order(Mode::push_behind));
  deliver_all(holder, receiver);
  const Bytes spilled = receiver.exchange.store().bytes();
  CHECK(spilled > 80 * 2 * token_bytes);

  SUBCASE("and go into it once it has loaded") {
    receiver.load();
    CHECK(receiver.exchange.fill(target).empty());
    CHECK(receiver.exchange.store().bytes() == 0);
    check_continues_alike(holder, receiver, 1, 30);
  }
  SUBCASE("and are freed when their request ends") {
    receiver.exchange.store().forget(0);
    CHECK(receiver.exchange.store().bytes() < spilled / 2);
  }
  SUBCASE("and beyond it are refused") {
    holder.run(0, 50, 40);
    check_refuses<Error>([&] { deliver_all(both.holder, both.receiver); }, {"no room"});
    CHECK(receiver.exchange.store().bytes() <= 20 * megabyte);
  }
}

TEST_CASE("a pull gets what the holder has parked, and the oldest entry is the one evicted") {
  for (const Bytes spare : {40 * megabyte, 24 * megabyte}) {
    Pair both(spare);
    auto& [holder, receiver] = both;
    holder.exchange.park(source, std::array{0, 1});
    Side reference(source);
    reference.block = std::exchange(holder.block, std::nullopt);
    receiver.load();
    receiver.exchange.order(order(Mode::pull));
    deliver_all(holder, receiver);
    CHECK(receiver.done == std::vector{move});
    CHECK(receiver.held(0) == (spare == 40 * megabyte ? 50 : 0));
    check_continues_alike(reference, receiver, 1, 30);
  }
}

TEST_CASE("large states travel a layer at a time, whatever the number of layers") {
  constexpr Bytes state_bytes = 3 * megabyte;
  Side holder(source);
  Side receiver(target);
  for (Side* side : {&holder, &receiver}) side->load(6, state_bytes);
  holder.run(0, 0, 16);
  MoveCache all = order(Mode::push_behind, {0});
  all.layers = {0, 6};

  SUBCASE("within the window, while the stream goes on or goes back") {
    holder.exchange.order(all);
    for (int round = 0; round < 9; ++round) {
      holder.run(0, round == 4 ? 11 : holder.held(0), 2);
      CHECK(holder.sent.size() <= 8);
      for (const Frame& frame : std::exchange(holder.sent, {})) receiver.take(decode(frame));
      for (const Frame& frame : std::exchange(receiver.sent, {})) holder.take(decode(frame));
    }
    deliver_all(holder, receiver);
  }
  SUBCASE("and when they are pulled from a holder that has parked them") {
    holder.exchange.set_spare_bytes(80 * megabyte);
    holder.exchange.park(source, std::array{0});
    auto parked = std::exchange(holder.block, std::nullopt);
    all.mode = Mode::pull;
    receiver.exchange.order(all);
    deliver_all(holder, receiver);
    holder.block = std::move(parked);
  }
  CHECK((holder.largest_sent > state_bytes && holder.largest_sent < 2 * state_bytes));
  REQUIRE(receiver.held(0) == holder.held(0));
  check_continues_alike(holder, receiver, 0, holder.held(0));
}

TEST_CASE("a piece that leaves a gap, or continues another link's, is refused") {
  Pair both;
  both.receiver.load();
  StageRunner& block = *both.receiver.block;
  const CachePiece first = both.holder.block->save(0, {0, 2}, {}).value();
  const CachePiece second = both.holder.block->save(0, {0, 2}, {first.end()}).value();
  check_refuses<Error>([&] { block.restore(second, link, {}); }, {"does not continue"});
  block.restore(first, link, {});
  check_refuses<Error>([&] { block.restore(second, link + 1, {}); }, {"does not continue"});
  CHECK(both.receiver.held(0) == first.end());
}

TEST_CASE("a slot is held only as far as all its layers agree") {
  CacheLedger ledger(4, std::vector(2, UnitRange{0, 1}), 1);
  ledger.note_piece({target, 0, 4, 0, {1, 2, 3, 4}, {{}}}, link);
  CHECK(ledger.tokens(0).empty());
  ledger.note_piece({target, 0, 5, 0, {1, 2, 9}, {{}}}, link);
  CHECK(ledger.tokens(0).size() == 2);
  ledger.note_run(0, 3, std::array{4});
  CHECK(ledger.tokens(0).size() == 2);
}

TEST_CASE("and as far as all its heads do, which may come over different links") {
  CacheLedger ledger(0, std::vector{UnitRange{2, 6}}, 1);
  const auto piece = [](int begin, std::vector<Token> tokens, UnitRange heads) {
    return CachePiece{target, 0, 0, begin, std::move(tokens), {{.units = 8, .held = heads}}};
  };
  CHECK_FALSE(ledger.admits(piece(0, {1}, {1, 3}), link));
  ledger.note_piece(piece(0, {1, 2, 3}, {2, 5}), link);
  CHECK(ledger.tokens(0).empty());
  ledger.note_piece(piece(0, {1, 2}, {5, 6}), link + 1);
  CHECK(ledger.tokens(0).size() == 2);
  CHECK(ledger.admits(piece(2, {3}, {5, 6}), link + 1));
  CHECK_FALSE(ledger.admits(piece(2, {3}, {4, 6}), link + 1));
}

}  // namespace baton::testing
