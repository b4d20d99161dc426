#include "runtime/api/dashboard.hpp"

#include "runtime/api/request_body.hpp"
#include "runtime/pipeline/inquiry.hpp"

namespace baton {
namespace {

constexpr Seconds node_patience{1};
constexpr Seconds status_lifetime{0.5};

struct File {
  std::string_view path;
  const char* type;
  const char* text;
};

// clang-format off
constexpr auto files = std::to_array<File>({
    {"/", "text/html; charset=utf-8",
#include "dashboard/index.html.inc"
    },
    {"/dashboard/style.css", "text/css; charset=utf-8",
#include "dashboard/style.css.inc"
    },
    {"/dashboard/page.js", "text/javascript; charset=utf-8",
#include "dashboard/page.js.inc"
    },
    {"/dashboard/cluster.js", "text/javascript; charset=utf-8",
#include "dashboard/cluster.js.inc"
    },
    {"/dashboard/chat.js", "text/javascript; charset=utf-8",
#include "dashboard/chat.js.inc"
    }});
// clang-format on

}  // namespace

std::optional<HttpResponse> Dashboard::file(const HttpRequest& request) {
  const auto* found = std::ranges::find(files, request.path, &File::path);
  if (found == files.end() || (request.method != "GET" && request.method != "HEAD")) return {};
  return HttpResponse{.body = found->text,
                      .content_type = found->type,
                      .headers = {{"Content-Security-Policy",
                                   "default-src 'self'; img-src data:; base-uri 'none'; "
                                   "form-action 'none'; frame-ancestors 'none'"},
                                  {"X-Content-Type-Options", "nosniff"},
                                  {"Cache-Control", "no-cache"}}};
}

HttpResponse Dashboard::state(const EngineStatus& engine, const ServedModel& model) {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() >= stale_at_) {
    cluster_status_ = ask_status(pipeline_.network(), pipeline_.cluster(), node_patience).json();
    stale_at_ = after(status_lifetime);
  }
  ApiJson state = ApiJson::parse(cluster_status_);
  state.update({{"model", model.name},
                {"chats", model.chat.has_value()},
                {"may_retire", has_key_},
                {"failure", engine.failure.value_or("")},
                {"streams", model.workload.streams},
                {"running", engine.counts.running},
                {"waiting", engine.counts.waiting},
                {"token_rates", engine.token_rates}});
  return {.body = to_text(state), .headers = {{"Cache-Control", "no-store"}}};
}

HttpResponse Dashboard::retire(const HttpRequest& request) const {
  if (!has_key_)
    throw HttpError(403, "this needs a server with an API key; otherwise use `baton retire`");
  RequestBody body(request.read_body());
  const ApiJson& node = body.take("node");
  if (!node.is_string()) refuse_field("node", "must be a node's address");
  const auto what = body.flag("undo", false) ? Petition::For::undo : Petition::For::retire;
  body.refuse_unknown();
  const Address address = Address::parse(node.get<std::string>());
  const auto answer = ask_coordinator(pipeline_.network(), pipeline_.cluster(),
                                      {what, address.text()}, {}, stop_.get_token());
  if (!answer) throw HttpError(503, "no worker answers");
  if (answer->outcome == Answer::Outcome::granted) return {.body = answer->json};
  throw HttpError(answer->outcome == Answer::Outcome::bad_input ? 400 : 409, answer->text);
}

}  // namespace baton
