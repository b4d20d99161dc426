#include "planner/device_choice.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/text.hpp"

namespace baton {
namespace {

// ggml's back ends, then rlx-distributed's others. A node that lacks one says so when it is
// planned.
constexpr auto back_ends = std::to_array<std::string_view>(
    {"cuda", "metal", "vulkan", "rocm", "sycl", "opencl", "musa", "cann", "webgpu", "ane", "mlx",
     "wgpu", "tpu", "opengl", "directx"});

std::string gpu_name(std::string_view written) {
  if (written == "gpu") return "gpu";
  if (is_rpc_device(written) || written == "rpc") return RpcDevice::parse(written).name();
  const std::size_t colon = written.find(':');
  const std::string_view back_end = written.substr(0, colon);
  const auto number =
      parse_number<unsigned>(colon == written.npos ? "0" : written.substr(colon + 1));
  if (!number || !std::ranges::contains(back_ends, back_end)) {
    throw InputError("'{}' is not a device such as cpu, cuda, cuda:1, metal, vulkan or cuda+cpu",
                     written);
  }
  return fmt::format("{}:{}", back_end, *number);
}

}  // namespace

RpcDevice RpcDevice::parse(std::string_view name) {
  if (name.contains('[')) throw InputError("ggml reaches RPC servers over IPv4 only");
  const std::vector<std::string_view> parts = split(name, ':');
  const auto index = parse_number<unsigned>(parts.size() == 4 ? trim(parts[3]) : "0");
  if (parts.size() < 3 || parts.size() > 4 || !index)
    throw InputError("'{}' is not rpc:HOST:PORT or rpc:HOST:PORT:INDEX", name);
  return {Address::parse(fmt::format("{}:{}", parts[1], parts[2])), *index};
}

std::string RpcDevice::name() const { return fmt::format("rpc:{}:{}", server.text(), index); }

std::vector<std::string> DeviceChoice::rpc_devices() const {
  std::vector<std::string> names;
  std::ranges::copy_if(gpus, std::back_inserter(names), is_rpc_device);
  return names;
}

DeviceChoice DeviceChoice::parse(std::string_view setting) {
  std::string text = lower_case(trim(setting));
  if (text.empty() || text == "auto") return {.cpu = true, .best_found = true};

  std::ranges::replace(text, ',', '+');
  DeviceChoice choice;
  for (const std::string_view part : split(text, '+')) {
    if (trim(part) == "cpu") {
      choice.cpu = true;
    } else {
      choice.gpus.push_back(gpu_name(trim(part)));
    }
  }
  return choice;
}

}  // namespace baton
