#pragma once

#include <regex>

#include "runtime/pipeline/outbox.hpp"
#include "runtime/pipeline/scheduler.hpp"
#include "tests/simulation/scenario.hpp"
#include "tests/simulation/seeded_cluster.hpp"
#include "tests/support/hash_model.hpp"
#include "tests/support/undisturbed.hpp"

namespace baton::testing {

template <typename... Args>
void require(bool holds, fmt::format_string<Args...> otherwise, Args&&... args) {
  if (!holds) throw Error(otherwise, std::forward<Args>(args)...);
}

// Right two times in three, as it knows the replies that are due.
struct Peeker : Drafter {
  std::optional<Guess> guess(int /*slot*/, std::span<const Token> tokens) override {
    for (const std::vector<Token>& text : *texts) {
      if (text.size() > tokens.size() && std::equal(tokens.begin(), tokens.end(), text.begin()))
        return Guess{++guesses % 3 == 0 ? 0 : text[tokens.size()], 3};
    }
    return Guess{1, 3};
  }

  const std::deque<std::vector<Token>>* texts = nullptr;
  int guesses = 0;
};

// Makes requests, and checks each token against a model that no fault has touched.
class Audience {
 public:
  Audience(World& world, Tally& tally, bool recurrent)
      : world_(world), tally_(tally), recurrent_(recurrent) {}

  void submit(Scheduler& scheduler) {
    Request request{.max_tokens = world_.pick(1, 24),
                    .sampling = {.temperature = world_.chance(0.5) ? 0.0F : 1.0F,
                                 .seed = static_cast<std::uint64_t>(world_.pick(0, 99)),
                                 .repeat_penalty = world_.chance(0.5) ? 1.0F : 1.5F},
                    .wants_prompt_logits = may_ask_for_rows() && world_.chance(0.05)};
    if (!texts_.empty() && world_.chance(0.5))
      request.prompt = texts_[world_.pick(0, static_cast<int>(texts_.size()) - 1)];
    request.prompt.resize(std::min<int>(request.prompt.size(), world_.pick(0, 16)));
    for (int more = world_.pick(1, 8); more > 0; --more)
      request.prompt.push_back(world_.pick(0, HashBlock::vocabulary - 1));

    const std::vector<Token> reply =
        undisturbed_reply(HashBlock({{0, simulated_layers}}, recurrent_), request);
    texts_.push_back(request.prompt);
    texts_.back().append_range(reply);
    if (texts_.size() > 12) texts_.pop_front();
    if (request.wants_prompt_logits) rows_due_ = static_cast<int>(request.prompt.size());
    open_[scheduler.submit(request)] = {{reply.begin(), reply.end()}, request.wants_prompt_logits};
  }

  void cancel_one(Scheduler& scheduler) {
    if (open_.empty()) return;
    const auto chosen =
        std::next(open_.begin(), world_.pick(0, static_cast<int>(open_.size()) - 1));
    scheduler.cancel(chosen->first);
    end(chosen->first, "requests cancelled");
  }

  void take(const Generated& generated) {
    require(open_.contains(generated.request), "a token for request {}, which has ended",
            generated.request);
    auto& [due, wants_rows] = open_[generated.request];
    require(generated.token == due.front(), "request {} got a wrong token, {} from its end",
            generated.request, due.size());
    require(!wants_rows || rows_due_ == 0, "{} rows of logits are owed", rows_due_);
    wants_rows = false;
    due.pop_front();
    ++tally_["tokens"];
    require(due.empty() == (generated.finish != Finish::no), "a reply has the wrong length");
    if (due.empty()) end(generated.request, "requests finished");
  }

  void take(const LogitsRow& /*row*/) { require(rows_due_-- > 0, "a row of logits too many"); }

  void take(const Failed& failed) {
    require(open_.contains(failed.request), "request {} ended twice", failed.request);
    static const std::regex node_name("n[0-9]:[0-9]");
    require(std::regex_search(failed.why, node_name), "a failure names no node: {}", failed.why);
    end(failed.request, "requests refused");
  }

  void lose_all() {
    while (!open_.empty()) end(open_.begin()->first, "requests lost with their coordinator");
  }

  std::size_t waiting() const { return open_.size(); }

  std::unique_ptr<Drafter> drafter() const {
    auto peeker = std::make_unique<Peeker>();
    peeker->texts = &texts_;
    return peeker;
  }

 private:
  struct Open {
    std::deque<Token> due;
    bool wants_rows = false;
  };

  bool may_ask_for_rows() const {
    return rows_due_ == 0 &&
           std::ranges::none_of(open_, [](const auto& one) { return one.second.wants_rows; });
  }

  // Rows name no request, so after one that was cut short no other asks for any.
  void end(RequestId request, const char* how) {
    if (open_.extract(request).mapped().wants_rows) rows_due_ = 1 << 20;
    ++tally_[how];
  }

  World& world_;
  Tally& tally_;
  bool recurrent_;
  std::map<RequestId, Open> open_;
  std::deque<std::vector<Token>> texts_;  // the latest prompts, with their replies
  int rows_due_ = 0;
};

}  // namespace baton::testing
