#include "support/slurm.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "support/numbers.h"
#include "support/unseen.h"

namespace iotwin {
namespace {

bool descends_from(Int ancestor) {
  const std::string label = "\nPPid:";
  for (Int process = getpid(); process > 1;) {
    if (process == ancestor) return true;
    const std::string path = "/proc/" + std::to_string(process) + "/status";
    const unseen::File file(path, O_RDONLY);
    std::string text(1024, '\0');
    if (!file.is_open() || file.read_at(0, text.data(), static_cast<Int>(text.size())) == 0) break;
    const std::size_t at = text.find(label);
    process = at == std::string::npos ? 0 : std::strtoll(&text[at + label.size()], nullptr, 10);
  }
  return false;
}

}  // namespace

std::optional<std::string> slurm_node_name(const std::string& host) {
  const char* name = std::getenv("SLURMD_NODENAME");
  if (name == nullptr) return std::nullopt;
  const char* task = std::getenv("SLURM_TASK_PID");
  if (task != nullptr && descends_from(std::strtoll(task, nullptr, 10))) return name;
  // A launcher has brought the variable from another node, as through ssh. By default Slurm names
  // a node by its host, without the domain.
  return host.substr(0, host.find('.'));
}

}  // namespace iotwin
