#include "support/process.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "support/unseen.h"

namespace iotwin {
namespace {

void allow_many_open_files() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// From a file under /proc with lines such as "VmHWM: 12 kB".
std::optional<Int> bytes_listed(const std::string& path, const std::string& label) {
  if (!unseen::file_size(path)) return std::nullopt;
  const std::string text = unseen::read_file(path);
  const std::size_t at = text.find(label);
  if (at == std::string::npos) return std::nullopt;
  return std::strtoll(&text[at + label.size()], nullptr, 10) * 1024;
}

}  // namespace

// In a process with threads, which MPI starts, glibc brackets each read and write with two atomic
// operations to allow cancellation. It skips them if the thread's type is already asynchronous.
void make_calls_cheap() {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
}

void prepare_process() {
  // A file-size limit should fail the write that hits it, with a message.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  allow_many_open_files();
  make_calls_cheap();
}

// Linux releases a dying process's files from the highest descriptor down, so whoever watches this
// pipe learns of the death before the launcher does, and before it kills the other ranks.
int open_lifeline() {
  constexpr int kAboveTheLaunchers = 1000;
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) return -1;
  const int lifeline = fcntl(ends[1], F_DUPFD_CLOEXEC, kAboveTheLaunchers);
  for (const int end : ends) close(end);
  return lifeline;
}

std::string host_name() {
  // Several Slurm nodes can share one host name.
  if (const char* name = std::getenv("SLURMD_NODENAME")) return name;
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

// Unlike getrusage, this leaves out the program that started the engine.
Int peak_memory() { return bytes_listed("/proc/self/status", "VmHWM:").value_or(0); }

std::optional<Int> available_memory() { return bytes_listed("/proc/meminfo", "MemAvailable:"); }

}  // namespace iotwin
