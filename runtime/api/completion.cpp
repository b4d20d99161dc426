#include "runtime/api/completion.hpp"

#include "runtime/api/completion_writer.hpp"

namespace baton {
namespace {

constexpr int client_left_status = 499;  // as nginx logs it
constexpr Seconds watch_interval{0.04};  // between looks at whether the client is still there

HttpError departure() { return {client_left_status, "the client closed the connection"}; }

std::string event(const ApiJson& json) { return "data: " + to_text(json) + "\n\n"; }

// One request, from its submission to its last byte.
class Completion {
 public:
  Completion(const Service& service, CompletionRequest request, std::function<bool()> client_left)
      : service_(service),
        client_left_(std::move(client_left)),
        stream_usage_(request.stream_usage),
        writer_(request, service.model),
        reader_(service.model.tokenizer, std::move(request.rules)),
        reply_(service.engine.submit(std::move(request.request))) {}

  Completion(const Completion&) = delete;
  Completion& operator=(const Completion&) = delete;

  std::string whole() {
    while (reply_) advance();
    return to_text(writer_.take_whole(finish_reason()));
  }

  void stream(const HttpResponse::Send& send) {
    std::string ending;
    int status = 200;
    try {
      send_until_end(send);
      ending = event(writer_.take_chunk(finish_reason()));
      if (stream_usage_) ending += event(writer_.usage_chunk());
    } catch (const std::exception&) {
      reply_.reset();
      const HttpError error = describe_failure();
      status = error.status;
      ApiJson chunk = writer_.take_chunk("error");
      chunk.update(to_json(error));
      ending = event(chunk);
    }
    service_.metrics.count_request(status);
    send(ending + "data: [DONE]\n\n");
  }

 private:
  // Leaves the finish reason a chunk of its own, as clients expect.
  void send_until_end(const HttpResponse::Send& send) {
    Instant keep_alive_due = after(service_.keep_alive);
    while (true) {
      if (writer_.has_news() || Clock::now() >= keep_alive_due) {
        if (!send(writer_.has_news() ? event(writer_.take_chunk()) : ": keep-alive\n\n")) {
          throw departure();
        }
        keep_alive_due = after(service_.keep_alive);
      }
      if (!reply_) return;
      advance();
    }
  }

  // Takes one token, or waits a moment for it. Drops the reply at its end.
  void advance() {
    if (service_.stop.stop_requested()) throw HttpError(503, "the server is stopping");
    if (Clock::now() >= watch_due_) {
      if (client_left_()) throw departure();
      watch_due_ = after(watch_interval);
    }
    const std::optional<Generated> generated = reply_->next(watch_due_);
    if (!generated) return;
    if (!std::exchange(has_begun_, true)) {
      service_.metrics.time_first_token(Clock::now() - submitted_);
    }
    writer_.add(*generated, reader_.push(*generated));
    if (reader_.end() != ReplyReader::End::no) reply_.reset();
  }

  const char* finish_reason() const {
    if (reader_.end() == ReplyReader::End::tool_calls) return "tool_calls";
    return reader_.end() == ReplyReader::End::length ? "length" : "stop";
  }

  const Service& service_;
  std::function<bool()> client_left_;
  bool stream_usage_;
  bool has_begun_ = false;
  Instant submitted_ = Clock::now();
  Instant watch_due_ = after(watch_interval);
  CompletionWriter writer_;
  ReplyReader reader_;
  std::unique_ptr<Engine::Reply> reply_;
};

}  // namespace

HttpResponse complete(const Service& service, CompletionRequest request,
                      std::function<bool()> client_left) {
  const bool stream = request.stream;
  const auto completion =
      std::make_shared<Completion>(service, std::move(request), std::move(client_left));
  if (!stream) return {.body = completion->whole()};
  return {.content_type = "text/event-stream",
          .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}},
          .stream = std::bind_front(&Completion::stream, completion)};
}

HttpError describe_failure() {
  try {
    throw;
  } catch (const HttpError& error) {
    return error;
  } catch (const InputError& error) {
    return {400, error.what()};
  } catch (const QueueFull& error) {
    return {429, error.what(), {}, "queue_full"};
  } catch (const Error& error) {
    return {503, error.what()};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

}  // namespace baton
