// ggml's own RPC server on the CPU, at the HOST:PORT that it is given.

#include <ggml-rpc.h>

#include "probe/devices.hpp"

int main(int argc, char** argv) try {
  ggml_backend_dev_t cpu = baton::find_device("cpu").handle;
  ggml_backend_reg_t rpc = ggml_backend_reg_by_name("RPC");
  if (argc != 2 || rpc == nullptr) return 1;
  reinterpret_cast<decltype(&ggml_backend_rpc_start_server)>(ggml_backend_reg_get_proc_address(
      rpc, "ggml_backend_rpc_start_server"))(argv[1], nullptr, 1, 1, &cpu);
} catch (const std::exception&) {
  return 1;
}
