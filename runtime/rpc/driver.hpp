#pragma once

namespace baton {

// All that the child process does in which ggml's RPC client runs. Its parent, a worker, writes an
// address and a key to its standard input. It ends when that worker does, or hangs up.
[[noreturn]] void drive_rpc();

}  // namespace baton
