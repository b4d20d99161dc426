#include "runtime/api/http_server.hpp"

#include <httplib.h>

#include "base/file.hpp"

namespace baton {
namespace {

// For health checks, refusals and connections that are idle between requests.
constexpr int spare_connections = 256;
constexpr std::chrono::seconds stalled_client{30};

class ThreadPerConnection : public httplib::TaskQueue {
 public:
  explicit ThreadPerConnection(const std::atomic<int>& limit) : limit_(limit) {}

  bool enqueue(std::function<void()> serve) override {
    threads_.remove_if([](const Thread& thread) { return thread.done.load(); });
    if (std::ssize(threads_) >= limit_) return false;
    Thread& thread = threads_.emplace_back();
    try {
      thread.thread = std::jthread([&thread, serve = std::move(serve)] {
        serve();
        thread.done = true;
      });
    } catch (const std::system_error&) {
      threads_.pop_back();
      return false;
    }
    return true;
  }

  void shutdown() override { threads_.clear(); }

 private:
  struct Thread {
    std::atomic<bool> done = false;
    std::jthread thread;
  };

  const std::atomic<int>& limit_;
  std::list<Thread> threads_;
};

// A request's body. Whatever is left unread would be taken for the next request.
class Body {
 public:
  Body(const httplib::Request& request, const httplib::ContentReader* reader)
      : reader_(request.is_multipart_form_data() ? nullptr : reader),
        consumed_(request.get_header_value_u64("Content-Length") == 0 &&
                  !request.has_header("Transfer-Encoding")) {}

  std::string read() {
    std::string text;
    const bool whole = consume([&](std::string_view part) { text += part; });
    if (size_ > max_body_bytes) {
      throw HttpError(413, "the body is larger than " + format_bytes(max_body_bytes));
    }
    if (!whole) throw HttpError(400, "the body is cut short, or is a form and not JSON");
    return text;
  }

  // False if the connection can carry no more requests.
  bool skip() {
    return consume([](std::string_view) {});
  }

 private:
  // Reads on past the limit for a while, as most clients hear no answer until they have sent all.
  bool consume(const std::function<void(std::string_view)>& take) {
    if (consumed_ || reader_ == nullptr) return consumed_;
    consumed_ = (*std::exchange(reader_, nullptr))([&](const char* data, std::size_t size) {
      size_ += size;
      if (size_ <= max_body_bytes) take({data, size});
      return size_ <= 4 * max_body_bytes;
    });
    return consumed_;
  }

  const httplib::ContentReader* reader_;
  bool consumed_;
  Bytes size_ = 0;
};

void answer(const HttpServer::Handler& handler, const httplib::Request& in, Body body,
            httplib::Response& out) {
  HttpResponse response =
      handler({in.method, in.path, [&in](const char* name) { return in.get_header_value(name); },
               [&body] { return body.read(); }, in.is_connection_closed});
  out.status = response.status;
  for (const auto& [name, value] : response.headers) out.set_header(name, value);
  if (response.stream) {
    out.set_chunked_content_provider(
        response.content_type,
        [stream = std::move(response.stream)](std::size_t, httplib::DataSink& sink) {
          stream([&](std::string_view text) { return sink.write(text.data(), text.size()); });
          sink.done();
          return true;
        });
  } else {
    if (!body.skip()) out.set_header("Connection", "close");
    out.set_content(std::move(response.body), response.content_type);
  }
}

}  // namespace

struct HttpServer::State {
  void route() {
    using Routing = httplib::Server::HandlerResponse;
    server.set_pre_routing_handler([this](const httplib::Request& in, httplib::Response& out) {
      if (in.method == "POST") return Routing::Unhandled;
      answer(handler, in, {in, nullptr}, out);
      return Routing::Handled;
    });
    server.Post(R"([\s\S]*)", [this](const httplib::Request& in, httplib::Response& out,
                                     const httplib::ContentReader& reader) {
      answer(handler, in, {in, &reader}, out);
    });
  }

  void bind() {
    int listening = -1;
    // The library's default, SO_REUSEPORT, would let two servers share a port unawares.
    server.set_socket_options([&listening](int socket) {
      const int on = 1;
      ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
      listening = socket;
    });
    int port = address.port;
    if (port == 0) {
      port = server.bind_to_any_port(address.host);
    } else if (!server.bind_to_port(address.host, port)) {
      port = -1;
    }
    // The library's backlog of 128 would stall a burst of clients for a second.
    if (port < 0 || ::listen(listening, SOMAXCONN) != 0) {
      throw Error("cannot listen on {}: {}", address.text(),
                  listening < 0 ? "no such host" : system_error_text());
    }
    address.port = static_cast<std::uint16_t>(port);
  }

  Address address;
  Handler handler;
  std::atomic<int> connection_limit = spare_connections;
  httplib::Server server;
  std::thread acceptor;
};

HttpServer::HttpServer(const Address& listen, Handler handler) : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.address = listen;
  state.handler = std::move(handler);
  state.server.new_task_queue = [&state] {
    return new ThreadPerConnection(state.connection_limit);
  };
  state.server.set_tcp_nodelay(true);
  state.server.set_read_timeout(stalled_client).set_write_timeout(stalled_client);
  // Longer than clients keep theirs, so that none sends a request into a closing connection.
  state.server.set_keep_alive_timeout(stalled_client.count());
  state.route();
  state.bind();
  state.acceptor = std::thread([&state] { state.server.listen_after_bind(); });
  state.server.wait_until_ready();
}

HttpServer::~HttpServer() { stop(); }

const Address& HttpServer::address() const { return state_->address; }

void HttpServer::reserve_connections(int count) {
  state_->connection_limit = spare_connections + count;
}

void HttpServer::stop() {
  if (!state_->acceptor.joinable()) return;
  state_->server.stop();
  state_->acceptor.join();
}

}  // namespace baton
