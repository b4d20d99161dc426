#include "runtime/api/completion_request.hpp"

#include "base/random_id.hpp"
#include "runtime/api/request_body.hpp"

namespace baton {
namespace {

constexpr int no_limit = std::numeric_limits<int>::max();
constexpr int max_logprobs = 20;
constexpr std::size_t max_stops = 64;
constexpr std::size_t max_stop_bytes = 1024;
constexpr int default_text_tokens = 16;  // OpenAI's

// Lets through the fields that cannot change a reply, and the values that ask for nothing.
void pass_neutral_fields(RequestBody& body) {
  for (const char* name :
       {"model", "user", "metadata", "safety_identifier", "service_tier", "prediction",
        "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"}) {
    body.take(name);
  }
  static const ApiJson neutral = ApiJson::parse(R"({
    "n": 1, "best_of": 1, "echo": false, "suffix": "", "logit_bias": {}, "store": false,
    "response_format": {"type": "text"}, "modalities": ["text"], "verbosity": "medium",
    "functions": [], "function_call": "none", "cache_prompt": true})");
  for (const auto& field : neutral.items()) {
    const ApiJson& value = body.take(field.key());
    if (!value.is_null() && value != field.value()) {
      refuse_field(field.key(), "is supported only as " + to_text(field.value()));
    }
  }
}

Sampling read_sampling(RequestBody& body) {
  Sampling sampling;
  sampling.temperature = body.number("temperature", 0, 100).value_or(1);
  sampling.top_k = std::max(0, body.integer("top_k", -1, no_limit).value_or(0));
  sampling.top_p = body.number("top_p", 0, 1).value_or(1);
  sampling.min_p = body.number("min_p", 0, 1).value_or(0);
  sampling.presence_penalty = body.number("presence_penalty", -2, 2).value_or(0);
  sampling.frequency_penalty = body.number("frequency_penalty", -2, 2).value_or(0);
  sampling.repeat_penalty =
      body.number(body.either("repeat_penalty", "repetition_penalty"), 0.01, 100).value_or(1);
  sampling.repeat_window =
      body.integer("repeat_last_n", 0, max_context).value_or(sampling.repeat_window);
  const ApiJson& seed = body.take("seed");
  if (!seed.is_null() && !seed.is_number_integer())
    refuse_field("seed", "must be a 64-bit integer");
  sampling.seed = seed.is_null() ? random_id() : seed.get<std::uint64_t>();
  return sampling;
}

std::vector<std::string> read_stops(RequestBody& body) {
  const ApiJson& given = body.take("stop");
  std::vector<std::string> stops;
  for (const ApiJson& stop : given) {  // a lone string is its own one item
    if (given.is_object() || given.size() > max_stops || !stop.is_string() ||
        stop.get_ref<const std::string&>().size() > max_stop_bytes) {
      refuse_field("stop", fmt::format("must be a string or up to {} strings, of at most {} bytes",
                                       max_stops, max_stop_bytes));
    }
    stops.push_back(stop.get<std::string>());
  }
  std::erase(stops, "");
  return stops;
}

bool read_stream_usage(RequestBody& body) {
  const ApiJson& options = body.take("stream_options");
  if (options.is_null()) return false;
  if (!options.is_object()) refuse_field("stream_options", "must be an object");
  bool usage = false;
  for (const auto& option : options.items()) {
    if (option.value().is_null() || option.value() == false) continue;
    if (option.key() != "include_usage" || option.value() != true) {
      refuse_field("stream_options." + option.key().substr(0, 100), "is not supported as given");
    }
    usage = true;
  }
  return usage;
}

void read_text_fields(RequestBody& body, const ServedModel& model, CompletionRequest& parsed) {
  const ApiJson* prompt = &body.take("prompt");
  if (prompt->is_array() && !prompt->empty() && !prompt->front().is_number()) {
    if (prompt->size() > 1) refuse_field("prompt", "must be one prompt; send a request for each");
    prompt = &prompt->front();
  }
  if (!prompt->is_string() && !prompt->is_array()) {
    refuse_field("prompt", "must be text or a list of token ids");
  }
  parsed.request.prompt =
      prompt->is_string() ? model.require_tokenizer().encode(prompt->get_ref<const std::string&>())
                          : token_list("prompt", *prompt, model.vocabulary);
  if (body.take("logprobs") != false) {
    parsed.request.sampling.logprobs = body.integer("logprobs", 0, max_logprobs).value_or(-1);
  }
}

void refuse_strict_tools(const ApiJson& tools) {
  const ApiJson::json_pointer strict("/function/strict");
  for (const ApiJson& tool : tools) {
    if (tool.contains(strict) && tool.at(strict) == true) {
      refuse_field("tools", "cannot be `strict`: arguments are not constrained to their schema");
    }
  }
}

void pass_reasoning_effort(RequestBody& body, const ServedModel& model) {
  ApiJson effort = body.take("reasoning_effort");
  if (effort.is_null()) return;
  if (!model.takes_reasoning_effort) {
    refuse_field("reasoning_effort", "is not supported by this model's chat template");
  }
  if (!effort.is_string()) refuse_field("reasoning_effort", "must be a string");
  ApiJson& variables = body.json()["chat_template_kwargs"];
  if (variables.is_null() || variables.is_object())
    variables["reasoning_effort"] = std::move(effort);
}

void read_chat_fields(RequestBody& body, const ServedModel& model, CompletionRequest& parsed) {
  if (!model.chat) throw InputError("{}; use /v1/completions", model.why_no_chat);
  const int likeliest = body.integer("top_logprobs", 0, max_logprobs).value_or(0);
  if (body.flag("logprobs", false)) {
    parsed.request.sampling.logprobs = likeliest;
  } else if (likeliest > 0) {
    refuse_field("top_logprobs", "needs `logprobs` to be true");
  }
  parsed.rules.single_tool_call = !body.flag("parallel_tool_calls", true);
  refuse_strict_tools(body.take("tools"));
  pass_reasoning_effort(body, model);
  for (const char* name : {"messages", "tool_choice", "chat_template_kwargs"}) body.take(name);
  ChatPrompt prompt = model.chat->render(body.json());
  parsed.request.prompt = encode_prompt(*model.tokenizer, prompt);
  parsed.rules.parser = std::move(prompt.parser);
}

}  // namespace

CompletionRequest CompletionRequest::parse(CompletionKind kind, std::string_view body,
                                           const ServedModel& model) {
  const bool chat = kind == CompletionKind::chat;
  RequestBody fields(body);
  pass_neutral_fields(fields);
  CompletionRequest parsed{.kind = kind,
                           .request = {.sampling = read_sampling(fields)},
                           .rules = {.stops = read_stops(fields)},
                           .stream = fields.flag("stream", false),
                           .stream_usage = read_stream_usage(fields)};
  Request& request = parsed.request;
  request.max_tokens =
      std::min(model.workload.context,
               fields.integer(fields.either("max_tokens", "max_completion_tokens"), 0, no_limit)
                   .value_or(chat ? no_limit : default_text_tokens));
  if (!fields.flag("ignore_eos", false) && model.tokenizer) {
    request.ends_reply = std::bind_front(&Tokenizer::ends_generation, *model.tokenizer);
  }
  (chat ? read_chat_fields : read_text_fields)(fields, model, parsed);
  fields.refuse_unknown();
  if (std::ssize(request.prompt) > model.workload.context) {
    // Clients look for "maximum context length" to know when to shorten a conversation.
    throw HttpError(400,
                    fmt::format("the maximum context length is {} tokens, and the prompt has {}",
                                model.workload.context, request.prompt.size()),
                    chat ? "messages" : "prompt", "context_length_exceeded");
  }
  return parsed;
}

}  // namespace baton
