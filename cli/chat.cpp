#include "cli/chat.hpp"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "base/text.hpp"
#include "cli/console.hpp"
#include "runtime/api/reply_reader.hpp"
#include "runtime/pipeline/engine.hpp"

namespace baton::cli {
namespace {

using Json = nlohmann::ordered_json;

volatile std::sig_atomic_t reply_interrupted = 0;

// While it exists, Ctrl-C sets the flag instead of ending the program.
struct Interruptible {
  Interruptible() : before(std::signal(SIGINT, [](int) { reply_interrupted = 1; })) {
    reply_interrupted = 0;
  }
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible() { std::signal(SIGINT, before); }

  void (*before)(int);
};

class Conversation {
 public:
  Conversation(const Metadata& metadata, const ChatSettings& settings)
      : settings_(settings), format_(metadata), tokenizer_(metadata) {
    clear();
  }

  void clear() {
    messages_ = Json::array();
    if (!settings_.system.empty()) add("system", settings_.system);
  }

  // A message that cannot be sent is reported, and leaves the conversation as it was.
  void answer(Engine& engine, const std::string& message, int context) {
    const Json before = messages_;
    try {
      add("user", message);
      add("assistant", print_reply(engine, prompt_within(context)));
    } catch (const InputError& error) {
      messages_ = before;
      say(error.what());
    }
  }

 private:
  void add(const char* role, const std::string& text) {
    messages_.push_back({{"role", role}, {"content", text}});
  }

  // Forgets the oldest turns until a quarter of the context is left for the reply.
  ChatPrompt prompt_within(int context) {
    const std::size_t oldest = settings_.system.empty() ? 0 : 1;
    for (int forgotten = 0;; ++forgotten) {
      ChatPrompt prompt = format_.render(Json{{"messages", messages_}});
      const auto length = std::ssize(encode_prompt(tokenizer_, prompt));
      if (length <= context - context / 4 || messages_.size() == oldest + 1) {
        if (forgotten > 0 && length <= context)
          say(fmt::format("(the context is nearly full: forgot {} of the oldest turns)",
                          forgotten));
        return prompt;
      }
      messages_.erase(oldest);
      messages_.erase(oldest);
    }
  }

  std::string print_reply(Engine& engine, ChatPrompt prompt) {
    const Interruptible interruptible;
    const auto reply =
        engine.submit({encode_prompt(tokenizer_, prompt), settings_.max_tokens, settings_.sampling,
                       [this](Token token) { return tokenizer_.ends_generation(token); }});
    ReplyReader reader(tokenizer_, {std::move(prompt.parser)});
    std::string content;
    while (reader.end() == ReplyReader::End::no && reply_interrupted == 0) {
      const auto generated = reply->next(after(Seconds(0.05)));
      if (!generated) continue;
      for (const ReplyPiece& piece : reader.push(*generated)) {
        if (piece.kind == ReplyPiece::Kind::reasoning) {
          std::cerr << piece.text;
        } else {
          content += piece.text;
          print(piece.text);
        }
      }
    }
    print("\n");
    if (reader.end() == ReplyReader::End::length) say("(the reply was cut at its length limit)");
    return content;
  }

  const ChatSettings& settings_;
  ChatFormat format_;
  Tokenizer tokenizer_;
  Json messages_;
};

}  // namespace

void chat(const Cluster& cluster, const TensorSource& model, const ChatSettings& settings) {
  settings.sampling.validate();
  Conversation conversation(model.index().metadata, settings);
  Served served(cluster, model, settings.serving);
  Engine engine(served.pipeline(), 1);
  const bool at_terminal = ::isatty(STDIN_FILENO) == 1;
  if (at_terminal) say("Ctrl-C stops a reply, /clear starts afresh, and Ctrl-D ends.");
  for (std::string line;;) {
    if (at_terminal) std::cerr << "\n> ";
    if (!std::getline(std::cin, line)) return;
    const std::string message(trim(line));
    if (message == "/clear") {
      conversation.clear();
    } else if (!message.empty()) {
      conversation.answer(engine, message, served.workload().context);
    }
  }
}

}  // namespace baton::cli
