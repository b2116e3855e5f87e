#pragma once

#include <optional>
#include <string>

namespace iotwin {

// Slurm's name for this node, since several of its nodes can share one host. Nothing outside Slurm.
std::optional<std::string> slurm_node_name(const std::string& host);

}  // namespace iotwin
