#include "runtime/import/http_client.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <exception>
#include <memory>
#include <optional>
#include <thread>

#include "base/text.hpp"
#include "runtime/import/download_error.hpp"

namespace baton {
namespace {

constexpr int max_failures_in_a_row = 4;

struct Failure {
  std::string cause;
  bool transient = true;
};

// The text between `open` and the next `close`.
std::string_view between(std::string_view text, std::string_view open, char close) {
  const std::size_t at = text.find(open);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + open.size());
  return text.substr(0, text.find(close));
}

Failure refusal(long status) {
  const std::string_view hint =
      status == 401 || status == 403
          ? " (no such repository, or a private or gated one that HF_TOKEN does not open)"
      : status == 404 ? " (not found)"
                      : "";
  return {fmt::format("HTTP {}{}", status, hint), status >= 500 || status == 408 || status == 429};
}

// One attempt at one URL.
class Request {
 public:
  // Gets the body's pieces, each with its offset in the whole resource.
  using Sink = std::function<void(Bytes offset, std::string_view bytes)>;

  Request(const std::string& url, const HttpClient::Options& options, Bytes from, Sink sink)
      : sink_(std::move(sink)), stall_timeout_(options.stall_timeout) {
    if (!curl_) throw DownloadError("cannot start libcurl");
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_USERAGENT, "baton");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    const bool secure = url.starts_with("https:");  // and then it stays so
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    set(CURLOPT_PROTOCOLS_STR, secure ? "https" : "http,https");
#else
    set(CURLOPT_PROTOCOLS, long{CURLPROTO_HTTPS | (secure ? 0 : CURLPROTO_HTTP)});
#endif
    if (!options.token.empty()) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, options.token.c_str());
    }
    if (from > 0) set(CURLOPT_RANGE, fmt::format("{}-", from).c_str());
    set(CURLOPT_BUFFERSIZE, 512L * 1024);
    set(CURLOPT_ERRORBUFFER, error_text_.data());
    set(CURLOPT_HEADERFUNCTION, on_header);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, on_body);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_XFERINFOFUNCTION, on_tick);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
  }

  // Rethrows what the sink throws.
  std::optional<Failure> run() {
    const CURLcode code = curl_easy_perform(curl_.get());
    if (thrown_) std::rethrow_exception(thrown_);
    long status = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
    switch (code) {
      case CURLE_OK:
        return status == 200 || status == 206 ? std::nullopt : std::optional(refusal(status));
      case CURLE_HTTP_RETURNED_ERROR:
        return refusal(status);
      case CURLE_ABORTED_BY_CALLBACK:
        return Failure{fmt::format("nothing arrived for {}", format_duration(stall_timeout_))};
      default:
        return Failure{error_text_[0] != 0 ? error_text_.data() : curl_easy_strerror(code),
                       code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_URL_MALFORMAT &&
                           code != CURLE_UNSUPPORTED_PROTOCOL && code != CURLE_TOO_MANY_REDIRECTS};
    }
  }

  const std::string& next_url() const { return next_url_; }

 private:
  template <typename T>
  void set(CURLoption option, T value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  static std::size_t on_header(char* data, std::size_t, std::size_t size, void* self) {
    auto& request = *static_cast<Request*>(self);
    const std::string_view line(data, size);
    const std::string lowered = lower_case(line);
    if (lowered.starts_with("http/")) {  // each redirect starts afresh
      request.offset_ = 0;
      request.next_url_.clear();
    } else if (lowered.starts_with("content-range:")) {
      request.offset_ = parse_number<Bytes>(between(lowered, "bytes ", '-')).value_or(0);
    } else if (lowered.starts_with("link:")) {
      const std::size_t relation = lowered.find("rel=\"next\"");
      const std::size_t link = relation == std::string::npos ? relation : line.rfind('<', relation);
      if (link != std::string::npos) request.next_url_ = between(line.substr(link), "<", '>');
    }
    return size;
  }

  static std::size_t on_body(char* data, std::size_t, std::size_t size, void* self) {
    auto& request = *static_cast<Request*>(self);
    try {
      request.sink_(request.offset_, {data, size});
    } catch (...) {  // it cannot cross libcurl's C frames
      request.thrown_ = std::current_exception();
      return 0;
    }
    request.offset_ += size;
    request.last_heard_ = Clock::now();
    return size;
  }

  // libcurl calls this about once a second when idle, while connecting too.
  static int on_tick(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    const auto& request = *static_cast<Request*>(self);
    return Clock::now() - request.last_heard_ > request.stall_timeout_ ? 1 : 0;
  }

  Sink sink_;
  Seconds stall_timeout_;
  Instant last_heard_ = Clock::now();
  Bytes offset_ = 0;
  std::string next_url_;
  std::exception_ptr thrown_;
  std::array<char, CURL_ERROR_SIZE> error_text_{};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

// Waits before the next attempt, or throws if there is to be none.
void back_off(const std::string& url, const Failure& failure, int failures_in_a_row,
              Seconds delay) {
  if (!failure.transient || failures_in_a_row >= max_failures_in_a_row) {
    throw DownloadError("cannot download {}: {}", url, failure.cause);
  }
  std::this_thread::sleep_for(delay * (1 << (failures_in_a_row - 1)));
}

}  // namespace

HttpClient::HttpClient(Options options) : options_(std::move(options)) {
  if (std::ranges::any_of(options_.token, [](char c) { return c <= ' ' || c > '~'; })) {
    throw InputError("HF_TOKEN holds a space or another character that no token has");
  }
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started != CURLE_OK) throw DownloadError("cannot start libcurl");
}

HttpClient::Page HttpClient::get(const std::string& url, Bytes limit) const {
  for (int failures = 1;; ++failures) {
    std::string body;
    Request request(url, options_, 0, [&](Bytes, std::string_view bytes) {
      body += bytes;
      if (body.size() > limit) throw DownloadError("{} is over {}", url, format_bytes(limit));
    });
    const auto failure = request.run();
    if (!failure) return {std::move(body), request.next_url()};
    back_off(url, *failure, failures, options_.retry_delay);
  }
}

void HttpClient::download(const std::string& url, Bytes begin, Bytes size,
                          const std::function<void(std::string_view)>& take) const {
  Bytes have = begin;
  const auto sink = [&](Bytes offset, std::string_view bytes) {
    if (offset > have || offset + bytes.size() > size) {
      throw DownloadError("{} sent bytes outside the {} that the hub lists", url, size);
    }
    if (offset + bytes.size() <= have) return;
    take(bytes.substr(have - offset));
    have = offset + bytes.size();
  };
  for (int failures = 0; have < size;) {
    const Bytes before = have;
    const auto failure = Request(url, options_, have, sink).run();
    if (have == size) break;
    failures = have > before ? 1 : failures + 1;
    back_off(url, failure.value_or(Failure{fmt::format("it ends at byte {} of {}", have, size)}),
             failures, options_.retry_delay);
  }
}

std::string HttpClient::escape(std::string_view text) {
  if (text.empty()) return {};  // libcurl would look for a terminator
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (!escaped) throw std::bad_alloc();
  return escaped.get();
}

}  // namespace baton
