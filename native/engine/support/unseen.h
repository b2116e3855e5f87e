#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "support/numbers.h"

// The engine's own file traffic. It goes through raw system calls, which Darshan does not wrap,
// so that a log of a run holds the workload and nothing else.
namespace iotwin::unseen {

class File {
 public:
  // Leaves errno set and the file closed if the open fails.
  File(const std::string& path, int flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] bool is_open() const { return descriptor_ >= 0; }
  [[nodiscard]] int descriptor() const { return descriptor_; }
  void require_open() const;
  void append(std::string_view data) const;
  void write_at(Int offset, std::string_view data) const;
  // Short only at the end of the file.
  Int read_at(Int offset, void* data, Int size) const;
  // Writes dirty pages out, then drops the file from this node's page cache.
  void evict() const;

 private:
  std::string path_;
  int descriptor_;
};

void sync(int descriptor, const std::string& path);
// Drops clean pages from this node's page cache, in whole units.
void evict(int descriptor, Int start, Int end, Int unit);
std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view data);
std::optional<Int> file_size(const std::string& path);

struct CacheSample {
  Int pages = 0;
  Int cached = 0;
  // Ending it makes FUSE write out the file's dirty pages, which only a close should do.
  std::shared_ptr<void> mapping;
};

// The one that a library holds for this file, or -1. Opening it again would cost a request.
int descriptor_of(const std::string& path);
// Looks at a few pages of a range. Finds none where the kernel would not tell the truth.
CacheSample sample_page_cache(int descriptor, Int start, Int length);

}  // namespace iotwin::unseen
