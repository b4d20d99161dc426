// The last rank of a group, in a process that a test may kill. Its arguments are the other ranks'
// addresses and its input the key. It prints its own address, and then reduces for ever.

#include <iostream>

#include "transport/process_group.hpp"

int main(int argc, char** argv) try {
  using namespace baton;
  std::string key;
  std::getline(std::cin, key);
  Network network(ClusterKey::parse(key, "standard input"));
  Listener listener(network, {"127.0.0.1", 0});
  GroupSpec spec{.id = "test", .rank = argc - 1, .silence = Seconds(1)};
  for (const char* other : std::span(argv + 1, argc - 1))
    spec.members.push_back(Address::parse(other));
  spec.members.push_back(listener.address());
  std::cout << listener.address().text() << '\n' << std::flush;
  ProcessGroup group(network, listener, spec);
  std::vector<float> numbers(100'000);
  for (;;) group.host().all_reduce(std::span(numbers), Reduction::sum);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
