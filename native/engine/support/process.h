#pragma once

#include <optional>
#include <string>

#include "support/numbers.h"

// What the engine asks of Linux about its own process and node.
namespace iotwin {

// Sets the limits, signals and thread state under which a rank makes its calls.
void prepare_process();
// For the calling thread.
void make_calls_cheap();
// The descriptor of a pipe that closes when this process dies, or -1.
int open_lifeline();
std::string host_name();
// Both in bytes.
Int peak_memory();
std::optional<Int> available_memory();

}  // namespace iotwin
