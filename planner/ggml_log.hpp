#pragma once

#include <string>

namespace baton {

// Stops ggml from printing, for the whole process, and keeps its errors for take_ggml_error().
// They are printed only if ggml aborts. Any thread may call it any number of times.
void silence_ggml();

// The errors that ggml logged on this thread since the last call, on one line. Empty if none.
std::string take_ggml_error();

}  // namespace baton
