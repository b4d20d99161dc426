#pragma once

#include <ggml-cpp.h>

#include <functional>
#include <memory>

#include "probe/devices.hpp"

namespace baton {

struct KernelSet;

// A device that is ready to compute. The probe and the runtime both go through this, so that what
// is measured is what will run.
class Backend {
 public:
  // `threads` matters only to the CPU. Throws Error if the device does not start.
  Backend(Device device, int threads);

  const Device& device() const { return device_; }
  ggml_backend_t get() const { return backend_.get(); }

  // For the nodes of runtime/kernels. Null where ggml does all the work.
  const KernelSet* kernels() const { return kernels_; }

  // Marks the matrix as packed, if those kernels take it.
  void pack_if_tuned(ggml_tensor& matrix) const;

  ggml_backend_buffer_type_t plain_memory() const;

  // The fastest memory for a matrix that is only ever multiplied, or a stack of experts' matrices.
  // Unless it is the plain memory, ggml repacks the matrix, which must then be written whole and
  // cannot be read back.
  ggml_backend_buffer_type_t matrix_memory(const ggml_tensor& matrix) const;

 private:
  Device device_;
  const KernelSet* kernels_ = nullptr;
  std::unique_ptr<ggml_threadpool, std::function<void(ggml_threadpool*)>> threads_;
  ggml_backend_ptr backend_;  // after the threads it uses
};

// A context that describes up to `tensors` tensors, and a graph of them, without holding data.
ggml_context_ptr new_tensor_context(std::size_t tensors);

// Gives every tensor of `context` a place. Throws Error, naming the size, if there is no room.
ggml_backend_buffer_ptr allocate_tensors(ggml_context& context, ggml_backend_buffer_type_t memory);

// Asks for huge pages, which load faster and miss the TLB less. For memory that will all be used.
void prefer_huge_pages(ggml_backend_buffer_t host_buffer);

}  // namespace baton
