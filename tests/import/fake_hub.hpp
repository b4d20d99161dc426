#pragma once

#include <cstddef>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/file.hpp"
#include "tests/import/checkpoint.hpp"

namespace baton::testing {

// Serves the repository "owner/tiny" on loopback as the Hugging Face hub would, five files to a
// page of its listing.
class FakeHub {
 public:
  // These affect weight files only.
  struct Faults {
    std::size_t cut_after = 0;  // closes the connection after this much of a body
    int cuts = 0;               // this many times
    bool stall = false;         // a cut leaves the connection open
    bool ignore_range = false;
    bool corrupt = false;
    int status = 0;           // answered in place of the file
    std::string redirect_to;  // another hub's endpoint
  };

  FakeHub(Files files, Faults faults);
  ~FakeHub();

  const std::string& endpoint() const { return endpoint_; }
  void set_faults(Faults faults);

  // How many requests so far have had `text` in their first line or headers.
  int requests_with(std::string_view text) const;

 private:
  void serve(int connection);
  std::string respond(const std::string& target, const std::string& head);
  std::string listing(std::size_t first) const;
  std::string file(const std::string& target, const std::string& head);

  const Files files_;
  Descriptor listener_;
  std::string endpoint_;
  mutable std::mutex mutex_;  // guards the next two
  Faults faults_;
  std::vector<std::string> requests_;
  std::jthread thread_;
};

}  // namespace baton::testing
