#include <httplib.h>
#include <nlohmann/json.hpp>

#include <future>

#include "base/text.hpp"
#include "runtime/api/api_server.hpp"
#include "tests/api/parrot.hpp"
#include "tests/pipeline/local_cluster.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

using nlohmann::json;

constexpr const char* chat_path = "/v1/chat/completions";
constexpr const char* text_path = "/v1/completions";
const Address any_port{"127.0.0.1", 0};

constexpr const char* chat_template = R"(
{%- if tools %}Call these in <tool_call></tool_call> tags: {{ tools | tojson }}{% endif %}
{%- for message in messages %}{{ message.role }}: {{ message.content }}
{%- if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>{% endfor %}
{%- if add_generation_prompt %}assistant: ~{% endif %})";

struct Answer {
  int status = 0;
  std::string text;
  httplib::Headers headers;

  json body() const { return json::parse(text); }
  json choice() const { return body().at("choices").at(0); }

  // Parsing checks that each is valid UTF-8.
  std::vector<json> events() const {
    REQUIRE(text.ends_with("\n\ndata: [DONE]\n\n"));
    std::vector<json> found;
    for (const std::string_view line : split(text, '\n')) {
      if (line.starts_with("data: {")) found.push_back(json::parse(line.substr(6)));
    }
    return found;
  }

  std::string joined(const std::string& place) const {
    std::string all;
    for (const json& event : events()) {
      const json::json_pointer pointer("/choices/0/" + place);
      if (event.contains(pointer) && event[pointer].is_string()) all += event[pointer];
    }
    return all;
  }
};

Answer answer_of(const httplib::Result& result) {
  REQUIRE_MESSAGE(result, httplib::to_string(result.error()));
  return {result->status, result->body, result->headers};
}

template <typename Condition>
void wait_until(Condition holds) {
  const Instant deadline = after(Seconds(20));
  while (!holds()) {
    REQUIRE(Clock::now() < deadline);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

// The parrot behind the real server.
struct Site {
  explicit Site(const ApiOptions& options = {.listen = any_port}, bool has_template = true)
      : server(options), authorization{{"Authorization", "Bearer " + options.key}} {
    if (options.key.empty()) authorization.clear();
    CHECK(get("/health").status == 503);
    Metadata metadata = parrot_metadata();
    if (has_template) metadata.values["tokenizer.chat_template"] = std::string(chat_template);
    ServedModel model("parrot", metadata);
    model.vocabulary = parrot_vocabulary;
    model.workload = workload;
    serving = std::async(std::launch::async,
                         [this, model] { server.serve(pipeline, model, stop.get_token()); });
    wait_until([&] { return get("/health").status == 200; });
  }
  ~Site() { stop.request_stop(); }

  httplib::Client client() const {
    httplib::Client client(server.address().host, server.address().port);
    client.set_read_timeout(30);
    return client;
  }
  Answer get(const std::string& path, const httplib::Headers& headers = {}) const {
    return answer_of(client().Get(path, headers));
  }
  Answer post_text(const std::string& path, const std::string& body) const {
    return answer_of(client().Post(path, authorization, body, "application/json"));
  }
  Answer post(const std::string& path, const json& body) const {
    return post_text(path, body.dump());
  }
  Answer complete(const std::string& reply, json fields = json::object()) const {
    fields["prompt"] = '^' + reply + "$~";
    return post(text_path, fields);
  }
  Answer chat(const std::string& reply, json fields = json::object()) const {
    fields["messages"] = {{{"role", "user"}, {"content", '^' + reply + '$'}}};
    return post(chat_path, fields);
  }
  void wait_for_metric(const std::string& line) const {
    wait_until([&] { return get("/metrics").text.contains("\nbaton_" + line + '\n'); });
  }

  Workload workload{.context = 2048, .streams = 2, .micro_batch = 64, .logit_rows = 64};
  LocalCluster local{1, {.make_block = [](auto& spec) { return std::make_unique<Parrot>(spec); }}};
  Fleet fleet{local.network, local.cluster};
  Pipeline pipeline{fleet, local.even_plan(1), workload};
  ApiServer server;
  httplib::Headers authorization;
  std::stop_source stop;
  std::future<void> serving;
};

// A request whose reply would take 40 seconds.
struct Endless {
  Endless(const Site& site, bool stream) : client(site.client()) {
    const json body{{"prompt", "go"}, {"max_tokens", 2000}, {"stream", stream}};
    result = std::async(std::launch::async, [this, body] {
      return client.Post(text_path, body.dump(), "application/json");
    });
  }
  ~Endless() { client.stop(); }

  httplib::Client client;
  std::future<httplib::Result> result;
};

void check_error(const Answer& answer, int status, std::string_view mention) {
  CHECK_MESSAGE(answer.status == status, answer.text);
  check_mentions(answer.body().at("error").at("message"), {mention});
}

}  // namespace

TEST_CASE("a reply is the same whole and streamed, with its usage and finish reason") {
  const Site site;
  const Answer whole = site.complete("naïve €");
  CHECK(whole.choice()["text"] == "naïve €");
  CHECK(whole.choice()["finish_reason"] == "stop");
  CHECK(whole.body()["usage"]["prompt_tokens"] == 13);
  CHECK(whole.body()["usage"]["completion_tokens"] == 11);
  CHECK(site.chat("naïve €").choice()["message"]["content"] == "naïve €");

  const Answer streamed =
      site.chat("naïve €", {{"stream", true}, {"stream_options", {{"include_usage", true}}}});
  CHECK(streamed.joined("delta/role") == "assistant");
  CHECK(streamed.joined("delta/content") == "naïve €");
  CHECK(streamed.joined("finish_reason") == "stop");
  CHECK(streamed.events().back()["usage"]["completion_tokens"] == 11);

  const Answer cut = site.complete("a€", {{"stream", true}, {"max_tokens", 3}});
  CHECK(cut.joined("text") == "a\uFFFD");
  CHECK(cut.joined("finish_reason") == "length");
  CHECK(site.complete("one two", {{"stop", " tw"}}).choice()["text"] == "one");
  CHECK(site.complete("a", {{"max_tokens", 0}}).choice()["finish_reason"] == "length");
  CHECK(site.complete("a", {{"ignore_eos", true}}).body()["usage"]["completion_tokens"] == 16);
  CHECK(site.post(text_path, {{"prompt", {94, 65, 36, 126}}}).choice()["text"] == "A");
}

TEST_CASE("logprobs come in each endpoint's form") {
  const Site site;
  const json text = site.complete("éa", {{"logprobs", 2}}).choice()["logprobs"];
  CHECK(text["tokens"] == json{"bytes:\\xc3", "bytes:\\xa9", "a"});
  CHECK(text["text_offset"] == json{0, 1, 1});
  CHECK(text["top_logprobs"][2].size() == 2);
  const json chat = site.chat("a", {{"logprobs", true}, {"top_logprobs", 3}}).choice()["logprobs"];
  REQUIRE(chat["content"].size() == 1);
  CHECK(chat["content"][0]["bytes"] == json{97});
  CHECK(chat["content"][0]["top_logprobs"].at(2)["logprob"] == doctest::Approx(-50));
}

TEST_CASE("tool calls and reasoning are told from content, wherever the reply is cut") {
  const Site site;
  const std::string call =
      "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\": 1}}\n</tool_call>";
  const std::string reply = "<think>hm</think>" + call + call;
  json fields{{"tools", {{{"type", "function"}, {"function", {{"name", "f"}}}}}}};
  const json whole = site.chat(reply, fields).choice();
  CHECK(whole["finish_reason"] == "tool_calls");
  CHECK(whole["message"].at("content").is_null());
  CHECK(whole["message"].at("reasoning_content") == "hm");
  const json& calls = whole["message"].at("tool_calls");
  REQUIRE(calls.size() == 2);
  CHECK(calls[0]["id"] != calls[1]["id"]);
  CHECK(json::parse(calls[1]["function"]["arguments"].get<std::string>()) == json{{"a", 1}});

  fields.update({{"stream", true}, {"parallel_tool_calls", false}});
  const Answer single = site.chat(reply, fields);
  CHECK(single.joined("delta/tool_calls/0/function/name") == "f");
  CHECK(single.joined("finish_reason") == "tool_calls");
  for (std::size_t length = 1; length < 17 + call.size(); length += 3) {
    fields["max_tokens"] = length;
    CHECK(site.chat(reply, fields).joined("finish_reason") == "length");
  }
}

TEST_CASE("what cannot be honoured is refused by name, and what asks for nothing passes") {
  const Site site;
  const json refused = json::parse(R"({
    "n": 2, "logit_bias": {"1": 5}, "response_format": {"type": "json_object"}, "mirostat": 1,
    "temperature": -1, "top_p": "high", "top_k": 1.5, "max_tokens": 1e30, "stop": [1], "seed": "x",
    "stream": 1, "top_logprobs": 2, "reasoning_effort": "high", "stream_options": 3,
    "tools": [{"type": "function", "function": {"name": "f", "strict": true}}]})");
  for (const auto& field : refused.items()) {
    const Answer answer = site.chat("a", {{field.key(), field.value()}});
    check_error(answer, 400, field.key());
    CHECK(answer.body()["error"]["param"] == field.key());
  }
  CHECK(site.chat("a", json::parse(R"({"n": 1, "logit_bias": {}, "user": "u", "audio": null,
                                       "metadata": {"a": "b"}, "stop": null, "seed": -1})"))
            .status == 200);

  check_error(site.post(text_path, {{"prompt", {1, 257}}}), 400, "0 to 256");
  check_error(site.post(text_path, {{"prompt", {"a", "b"}}}), 400, "one prompt");
  check_error(site.post(text_path, {{"prompt", ""}}), 400, "empty");
  CHECK(site.chat(std::string(2048, 'a')).body()["error"]["code"] == "context_length_exceeded");
  check_error(site.post_text(chat_path, "{\"a\xFF"), 400, "not valid JSON");
  check_error(site.post_text(chat_path, ""), 400, "not valid JSON");
  check_error(site.post_text(chat_path, std::string(100'000, '[')), 400, "nested");
  check_error(site.post_text(chat_path, std::string(max_body_bytes + 1, ' ')), 413, "16.0 MB");
  check_error(site.get("/chat/completions"), 404, "/v1");
  check_error(site.get(chat_path), 405, "POST");
}

TEST_CASE("a model without a template still completes, tokenizes and is listed") {
  const Site site({.listen = any_port}, false);
  check_error(site.chat("a"), 400, "/v1/completions");
  CHECK(site.complete("a").choice()["text"] == "a");
  const json tokens = site.post("/tokenize", {{"content", "é!"}}).body()["tokens"];
  CHECK(tokens == json{0xC3, 0xA9, '!'});
  CHECK(site.post("/detokenize", {{"tokens", tokens}}).body()["content"] == "é!");
  CHECK(site.get("/v1/models").body()["data"][0]["id"] == "parrot");
}

TEST_CASE("only a client with the key is served, and without a key no web page is") {
  check_refuses([] { Access({"0.0.0.0", 8080}, ""); }, {"API key"});
  const Site locked({.listen = any_port, .key = "secret"});
  CHECK(locked.complete("a").status == 200);
  for (const char* wrong : {"", "Bearer", "Bearer secre", "Bearer secrets", "secret"}) {
    CHECK(locked.get("/metrics", {{"Authorization", wrong}}).status == 401);
  }
  const Site open;
  check_error(open.get("/v1/models", {{"Host", "127.example.com:80"}}), 403, "Host");
  check_error(open.get("/v1/models", {{"Origin", "null"}}), 403, "Origin");
  CHECK(open.get("/v1/models", {{"Host", "[::1]"}, {"Origin", "http://[::1]"}}).status == 200);

  httplib::Client kept = open.client();  // a refused body is not taken for the next request
  kept.set_keep_alive(true);
  const std::string body = std::string(10'000, '\n') + "GET /nowhere HTTP/1.1\r\n\r\n";
  CHECK(answer_of(kept.Post(text_path, {{"Origin", "null"}}, body, "text/plain")).status == 403);
  CHECK(answer_of(kept.Get("/health")).status == 200);
  check_refuses<Error>([&] { ApiServer({.listen = open.server.address()}); }, {"in use"});
}

TEST_CASE("a full queue gives 429, and a client that leaves frees its place") {
  const Site site({.listen = any_port, .queue_limit = 2});
  std::list<Endless> clients;
  for (const bool stream : {false, true}) clients.emplace_back(site, stream);
  site.wait_for_metric("requests_running 2");
  for (const bool stream : {false, true}) clients.emplace_back(site, stream);
  site.wait_for_metric("requests_waiting 2");
  const Answer refused = site.complete("a", {{"stream", true}});
  CHECK(refused.status == 429);
  CHECK(refused.headers.count("Retry-After") == 1);

  clients.pop_back();
  clients.pop_back();
  site.wait_for_metric("requests_waiting 0");
  clients.clear();
  site.wait_for_metric("requests_running 0");
  site.wait_for_metric("requests_total{status=\"499\"} 4");
}

TEST_CASE("100 clients at once each get their own reply") {
  const Site site;
  std::vector<std::future<Answer>> answers(100);
  for (std::size_t i = 0; i < answers.size(); ++i) {
    answers[i] = std::async(std::launch::async, [&, i] {
      return site.complete(std::to_string(i), {{"stream", true}});
    });
  }
  for (std::size_t i = 0; i < answers.size(); ++i) {
    CHECK(answers[i].get().joined("text") == std::to_string(i));
  }
  site.wait_for_metric("time_to_first_token_seconds_count 100");
}

TEST_CASE("a queued stream is kept alive, and a stop ends every open request") {
  Site site({.listen = any_port, .keep_alive = Seconds(0)});
  Endless first(site, false);
  const Endless second(site, true);
  site.wait_for_metric("requests_running 2");
  Endless queued(site, true);
  site.wait_for_metric("requests_waiting 1");
  CHECK(site.get("/health").status == 200);
  site.stop.request_stop();
  site.serving.get();
  check_error(answer_of(first.result.get()), 503, "stopping");
  const Answer stream = answer_of(queued.result.get());
  CHECK(stream.text.starts_with(": keep-alive\n\n"));
  CHECK(stream.joined("finish_reason") == "error");
}

TEST_CASE("when a stage fails, open requests name its node, and service resumes") {
  Site site;
  const std::string blame = site.local.name(0) + ": the fan fell off";
  Endless stream(site, true);
  site.wait_for_metric("requests_running 1");
  check_error(site.post(text_path, {{"prompt", "!"}}), 503, blame);
  check_mentions(answer_of(stream.result.get()).events().back()["error"]["message"], {blame});
  wait_until([&] { return site.post(text_path, {{"prompt", "^ok$~"}}).status == 200; });
}

TEST_CASE("the dashboard's files need no key, but its data does, and so does a retirement") {
  const Site site({.listen = any_port, .key = "secret"});
  const Answer page = site.get("/");
  CHECK((page.status == 200 && page.headers.count("Content-Security-Policy") == 1));
  CHECK(site.get("/dashboard/state").status == 401);
  const json state = site.get("/dashboard/state", site.authorization).body();
  CHECK(state.at("coordinator").at("state") == "serving");
  CHECK(state.at("nodes").at(0).at("layers") == json{0, 6});
  const json only_node{{"node", site.local.name(0)}};
  CHECK(site.client().Post("/dashboard/retire", only_node.dump(), "application/json")->status ==
        401);
  CHECK(site.post("/dashboard/retire", {{"node", "nobody:1"}}).status == 400);
  CHECK(site.post("/dashboard/retire", only_node).status == 409);
  CHECK(Site().post("/dashboard/retire", only_node).status == 403);
}

}  // namespace baton::testing
