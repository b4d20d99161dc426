#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/address.hpp"
#include "base/error.hpp"
#include "base/units.hpp"

namespace baton {

inline constexpr Bytes max_body_bytes = 16 * megabyte;

// A request that is refused with this status.
class HttpError : public Error {
 public:
  HttpError(int http_status, std::string_view message, std::string parameter = {},
            std::string short_code = {})
      : Error("{}", message),
        status(http_status),
        param(std::move(parameter)),
        code(std::move(short_code)) {}

  int status;
  std::string param;  // the field at fault, if there is one
  std::string code;   // for programs to match, if there is one
};

// Its functions may be called until the response has been sent.
struct HttpRequest {
  std::string method;
  std::string path;
  std::function<std::string(const char* name)> header;  // empty if absent
  std::function<std::string()> read_body;               // call it once at most; throws HttpError
  std::function<bool()> client_left;
};

struct HttpResponse {
  using Send = std::function<bool(std::string_view)>;  // false once the client has gone

  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::map<std::string, std::string> headers;
  std::function<void(const Send&)> stream;  // if set, sends the body bit by bit; must not throw
};

// HTTP/1.1 with a thread for each connection, so that a handler may block.
class HttpServer {
 public:
  using Handler = std::function<HttpResponse(const HttpRequest&)>;  // must not throw

  // Binds and starts to answer. Throws Error if the address cannot be bound.
  HttpServer(const Address& listen, Handler handler);
  ~HttpServer();

  const Address& address() const;

  // Allows `count` connections beyond the few hundred that it always takes. Others are closed.
  void reserve_connections(int count);

  // Stops listening, and waits for the handlers that are running.
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton
