#pragma once

#include <array>
#include <optional>
#include <string>

#include "support/json.h"

// What the engine asks of Linux about its own process and node.
namespace iotwin {

// Sets the limits, signals and thread state under which a rank makes its calls.
void prepare_process();
// For the calling thread.
void make_calls_cheap();
// The descriptor of a pipe that closes when this process dies, or -1.
int open_lifeline();
Int process_age();
std::string host_name();
// The bytes that the process, or the calling thread, has made the kernel read from storage and
// bind for it. Only some file systems count them.
std::array<Int, 2> storage_traffic(bool of_thread);
// Lines of JSON: this node, and then the mount of each directory.
std::string describe_node(const std::vector<std::string>& directories);
// Both in bytes.
Int peak_memory();
std::optional<Int> available_memory();
Int physical_memory();

}  // namespace iotwin
