#pragma once

#include "base/error.hpp"

namespace baton {

// The hub could not be reached, refused a request, or sent something other than what it listed.
class DownloadError : public Error {
 public:
  using Error::Error;
};

}  // namespace baton
