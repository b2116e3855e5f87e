#include "support/process.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <sstream>

#include "support/clock.h"
#include "support/slurm.h"
#include "support/unseen.h"

namespace iotwin {
namespace {

void allow_many_open_files() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Loading libraries keeps a core busy, so the CPU time so far tells when the process began.
const Int kBegan = now() - std::clock() * (kSecond / CLOCKS_PER_SEC);

// From a file under /proc with lines such as "VmHWM: 12 kB".
std::optional<Int> bytes_listed(const std::string& path, const std::string& label) {
  if (!unseen::file_size(path)) return std::nullopt;
  const std::string text = unseen::read_file(path);
  const std::size_t at = text.find(label);
  if (at == std::string::npos) return std::nullopt;
  return std::strtoll(&text[at + label.size()], nullptr, 10) * 1024;
}

// Its line in the kernel's table of mounts, or nothing.
std::string mount_of(const std::string& directory) {
  const unseen::File opened(directory, O_PATH);
  const std::string about = "/proc/self/fdinfo/" + std::to_string(opened.descriptor());
  if (!unseen::file_size(about)) return "";
  std::istringstream words(unseen::read_file(about));
  std::string word;
  while (words >> word && word != "mnt_id:") continue;
  words >> word;
  std::istringstream table(unseen::read_file("/proc/self/mountinfo"));
  for (std::string line; std::getline(table, line);) {
    if (line.rfind(word + ' ', 0) == 0) return line;
  }
  return "";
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

Int process_age() { return now() - kBegan; }

std::string host_name() {
  std::array<char, 256> own{};
  gethostname(own.data(), own.size() - 1);
  static const std::string kName = slurm_node_name(own.data()).value_or(own.data());
  return kName;
}

std::array<Int, 2> storage_traffic(bool of_thread) {
  constexpr Int kBlock = 512;
  rusage usage{};
  getrusage(of_thread ? RUSAGE_THREAD : RUSAGE_SELF, &usage);
  return {usage.ru_inblock * kBlock, usage.ru_oublock * kBlock};
}

std::string describe_node(const std::vector<std::string>& directories) {
  utsname system{};
  uname(&system);
  JsonObject node;
  node.text("host", host_name()).number("memory", physical_memory());
  node.number("cores", sysconf(_SC_NPROCESSORS_ONLN)).text("kernel", system.release);
  std::string lines = node.line();
  for (const std::string& path : directories)
    lines += JsonObject().text("mount", mount_of(path)).line();
  return lines;
}

// Unlike getrusage, this leaves out the program that started the engine.
Int peak_memory() { return bytes_listed("/proc/self/status", "VmHWM:").value_or(0); }

std::optional<Int> available_memory() { return bytes_listed("/proc/meminfo", "MemAvailable:"); }

Int physical_memory() { return Int{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }

}  // namespace iotwin
