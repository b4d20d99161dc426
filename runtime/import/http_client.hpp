#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/units.hpp"

namespace baton {

// GET requests with deadlines and retries. Failures are DownloadErrors.
class HttpClient {
 public:
  struct Options {
    std::string token;  // sent to a URL's own host and port, never to another that it redirects to
    Seconds stall_timeout;
    Seconds retry_delay;
  };

  struct Page {
    std::string body;
    std::string next_url;  // from a Link header; empty on the last page
  };

  explicit HttpClient(Options options);

  Page get(const std::string& url, Bytes limit) const;

  // Hands `take` each byte from `begin` to `size` once, in order, however often the connection
  // breaks and whether or not the server honours Range.
  void download(const std::string& url, Bytes begin, Bytes size,
                const std::function<void(std::string_view)>& take) const;

  // For one segment of a URL's path.
  static std::string escape(std::string_view text);

 private:
  Options options_;
};

}  // namespace baton
