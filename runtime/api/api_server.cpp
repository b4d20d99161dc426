#include "runtime/api/api_server.hpp"

#include "runtime/api/request_body.hpp"

namespace baton {
namespace {

template <CompletionKind kind>
HttpResponse completions(const Service& service, const HttpRequest& request) {
  CompletionRequest parsed = CompletionRequest::parse(kind, request.read_body(), service.model);
  return complete(service, std::move(parsed), request.client_left);
}

HttpResponse tokenize(const Service& service, const HttpRequest& request) {
  RequestBody body(request.read_body());
  const std::string name = body.either("content", "prompt");
  const ApiJson& text = body.take(name);
  if (!text.is_string()) refuse_field(name, "must be a string");
  const EncodeOptions options{
      .add_bos_eos = body.flag(body.either("add_special", "add_special_tokens"), false),
      .parse_special = body.flag("parse_special", true)};
  body.take("model");
  body.refuse_unknown();
  const std::vector<Token> tokens =
      service.model.require_tokenizer().encode(text.get_ref<const std::string&>(), options);
  return {.body = to_text({{"tokens", tokens}, {"count", tokens.size()}})};
}

HttpResponse detokenize(const Service& service, const HttpRequest& request) {
  RequestBody body(request.read_body());
  const auto tokens = token_list("tokens", body.take("tokens"), service.model.vocabulary);
  body.take("model");
  body.refuse_unknown();
  Detokenizer detokenizer(service.model.require_tokenizer());
  std::string text;
  for (const Token token : tokens) text += detokenizer.push(token);
  return {.body = to_text({{"content", text + detokenizer.finish()}})};
}

ApiJson describe(const ServedModel& model) {
  return {{"id", model.name},
          {"object", "model"},
          {"created", 0},
          {"owned_by", "baton"},
          {"max_model_len", model.workload.context}};
}

HttpResponse list_models(const Service& service, const HttpRequest& /*request*/) {
  return {.body =
              to_text({{"object", "list"}, {"data", ApiJson::array({describe(service.model)})}})};
}

HttpResponse show_model(const Service& service, const HttpRequest& /*request*/) {
  return {.body = to_text(describe(service.model))};
}

HttpResponse health(const Service& service, const HttpRequest& /*request*/) {
  if (const auto failure = service.engine.status().failure) throw HttpError(503, *failure);
  return {.body = R"({"status":"ok"})"};
}

HttpResponse metrics(const Service& service, const HttpRequest& /*request*/) {
  return {.body = service.metrics.text(service.engine.status()),
          .content_type = "text/plain; version=0.0.4"};
}

HttpResponse dashboard_state(const Service& service, const HttpRequest& /*request*/) {
  return service.dashboard.state(service.engine.status(), service.model);
}

HttpResponse retire(const Service& service, const HttpRequest& request) {
  return service.dashboard.retire(request);
}

HttpResponse refusal(const HttpError& error) {
  HttpResponse response{error.status, to_text(to_json(error))};
  if (error.status == 429 || error.status == 503) response.headers["Retry-After"] = "1";
  if (error.status == 401) response.headers["WWW-Authenticate"] = "Bearer";
  return response;
}

HttpResponse route(const Service& service, const HttpRequest& request) {
  struct Route {
    std::string method;
    std::string path;
    HttpResponse (*handle)(const Service&, const HttpRequest&);
  };
  const std::array<Route, 10> routes{
      {{"POST", "/v1/chat/completions", completions<CompletionKind::chat>},
       {"POST", "/v1/completions", completions<CompletionKind::text>},
       {"POST", "/tokenize", tokenize},
       {"POST", "/detokenize", detokenize},
       {"GET", "/v1/models", list_models},
       {"GET", "/v1/models/" + service.model.name, show_model},
       {"GET", "/dashboard/state", dashboard_state},
       {"POST", "/dashboard/retire", retire},
       {"GET", "/health", health},
       {"GET", "/metrics", metrics}}};
  const auto found = std::ranges::find(routes, request.path, &Route::path);
  if (found == routes.end()) {
    throw HttpError(404, fmt::format("there is nothing at {}; the OpenAI API is under /v1",
                                     request.path.substr(0, 100)));
  }
  if (found->method == (request.method == "HEAD" ? "GET" : request.method)) {
    return found->handle(service, request);
  }
  HttpResponse response = refusal({405, fmt::format("{} takes {}", found->path, found->method)});
  response.headers["Allow"] = found->method;
  return response;
}

void wait_for_either(const std::stop_token& first, const std::stop_token& second) {
  BlockingQueue<bool> stopped;
  const auto notify = [&] { stopped.push(true); };
  const std::stop_callback on_first(first, notify);
  const std::stop_callback on_second(second, notify);
  stopped.pop();
}

}  // namespace

ApiServer::ApiServer(const ApiOptions& options)
    : options_(options),
      access_(options.listen, options.key),
      http_(options.listen, std::bind_front(&ApiServer::answer, this)) {}

void ApiServer::serve(Pipeline& pipeline, const ServedModel& model, const std::stop_token& stop) {
  Engine engine(pipeline, options_.queue_limit);
  Dashboard dashboard(pipeline, !options_.key.empty());
  const Service service{engine, model, metrics_, stop, options_.keep_alive, dashboard};
  http_.reserve_connections(model.workload.streams + options_.queue_limit);
  service_ = &service;
  wait_for_either(engine.broken(), stop);
  dashboard.stop_waiting();
  http_.stop();
  service_ = nullptr;
  if (engine.broken().stop_requested()) throw Error("{}", *engine.status().failure);
}

HttpResponse ApiServer::answer(const HttpRequest& request) {
  if (auto file = Dashboard::file(request)) return std::move(*file);
  HttpResponse response;
  try {
    access_.check(request);
    const Service* service = service_;
    if (service == nullptr) throw HttpError(503, "the model is loading", {}, "loading");
    response = route(*service, request);
  } catch (const std::exception&) {
    response = refusal(describe_failure());
  }
  if (request.method == "POST" && !response.stream) metrics_.count_request(response.status);
  return response;
}

}  // namespace baton
