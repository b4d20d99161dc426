#include "tests/recovery/traffic.hpp"

#include <httplib.h>

#include "base/text.hpp"

namespace baton::testing {
namespace {

using nlohmann::json;

constexpr int chunks_in_a_flow = 20;

Reply get(const Address& api, const std::string& path) {
  const httplib::Result result = httplib::Client(api.host, api.port).Get(path);
  return result ? Reply{result->status, result->body} : Reply{.error = "no answer"};
}

void read_event(const json& event, Reply& reply) {
  if (event.contains("choices")) reply.text += event["choices"][0].value("text", "");
  if (event.contains("error")) reply.error = event["error"].at("message");
}

Reply post(const Address& api, const Job& job, Delivery delivery, std::atomic<int>& chunks) {
  httplib::Request request;
  request.method = "POST";
  request.path = "/v1/completions";
  request.set_header("Content-Type", "application/json");
  request.body = json{{"prompt", job.prompt},
                      {"max_tokens", job.length},
                      {"temperature", job.temperature},
                      {"seed", job.seed},
                      {"stream", delivery == Delivery::streamed}}
                     .dump();
  std::string body;
  request.content_receiver = [&](const char* data, std::size_t size, auto...) {
    body.append(data, size);
    ++chunks;
    return true;
  };
  httplib::Client client(api.host, api.port);
  client.set_read_timeout(patience / 4);
  const httplib::Result result = client.send(request);
  if (!result) return {.error = httplib::to_string(result.error())};
  Reply reply{result->status};
  for (const std::string_view line : split(body, '\n')) {
    if (const auto start = line.find('{'); start != std::string_view::npos)
      read_event(json::parse(line.substr(start)), reply);
  }
  reply.text = std::string(trim(reply.text));
  return reply;
}

}  // namespace

Reply health(const Address& api) { return get(api, "/health"); }

double metric(const Address& api, const std::string& name) {
  const std::string text = get(api, "/metrics").text;
  const std::string start = fmt::format("\nbaton_{} ", name);
  return std::stod(text.substr(text.find(start) + start.size()));
}

Reply complete(const Address& api, const Job& job, Delivery delivery) {
  std::atomic<int> chunks;
  return post(api, job, delivery, chunks);
}

std::future<Reply> submit(const Address& api, const Job& job, Delivery delivery) {
  const double before = metric(api, "prompt_tokens_total");
  auto reply = std::async(std::launch::async, complete, api, job, delivery);
  wait_until("the request to run", [&] { return metric(api, "prompt_tokens_total") > before; });
  return reply;
}

void require_whole(const Reply& reply, const Job& job) {
  REQUIRE_MESSAGE(reply.error.empty(), reply.error);
  REQUIRE(reply.text == job.text);
}

Traffic::Traffic(const Rig& rig, int clients) {
  for (int i = 0; i < clients; ++i) {
    Client& client = clients_.emplace_back(jobs().at(i));
    client.thread = std::jthread([&client, api = rig.api()](const std::stop_token& stop) {
      do {
        client.replies.push_back(post(api, client.job, Delivery::streamed, client.chunks));
      } while (client.replies.back().error.empty() && !stop.stop_requested());
      client.has_ended = true;
    });
  }
  flow();
}

void Traffic::flow() const {
  for (const Client& client : clients_) {
    const int wanted = client.chunks + chunks_in_a_flow;
    wait_until("tokens", [&] { return client.chunks >= wanted || client.has_ended; });
    if (client.has_ended) FAIL("a request failed: ", client.replies.back().error);
  }
}

void Traffic::finish() {
  for (Client& client : clients_) client.thread.request_stop();
  for (Client& client : clients_) {
    client.thread.join();
    for (const Reply& reply : client.replies) require_whole(reply, client.job);
  }
}

}  // namespace baton::testing
