#include "recording/record_files.h"

#include <fcntl.h>

namespace iotwin {
namespace {

constexpr int kAppending = O_WRONLY | O_CREAT | O_APPEND;
// The watchdog thread does the flushing, unless records pile up faster than it wakes.
constexpr std::size_t kMostPending = kMebibyte;

template <typename Record>
std::string_view bytes_of(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

}  // namespace

RecordFiles::RecordFiles(const std::string& directory, Int node, Int seat_on_node)
    : rows_{{directory + "/rows." + std::to_string(node), kAppending}, {}},
      facts_{{directory + "/facts." + std::to_string(node), kAppending}, {}},
      status_(directory + "/status." + std::to_string(node), O_WRONLY | O_CREAT),
      seat_on_node_(seat_on_node) {
  status_.require_open();
  facts_.file.require_open();
  rows_.file.require_open();
}

template <typename Record>
void RecordFiles::buffer(Stream& stream, const Record& record) {
  std::unique_lock lock(pending_mutex_);
  stream.pending += bytes_of(record);
  if (stream.pending.size() < kMostPending) return;
  lock.unlock();
  flush(stream);
}

template void RecordFiles::buffer(Stream&, const Row&);
template void RecordFiles::buffer(Stream&, const Fact&);

void RecordFiles::flush(Stream& stream) {
  const std::scoped_lock writing(writing_mutex_);
  std::string records;
  {
    const std::scoped_lock lock(pending_mutex_);
    records.swap(stream.pending);
  }
  stream.file.append(records);
  written_[0] += static_cast<Int>(records.size());
  for (const char byte : records) written_[1] += static_cast<unsigned char>(byte);
}

std::array<Int, 2> RecordFiles::written() {
  const std::scoped_lock writing(writing_mutex_);
  return written_;
}

void RecordFiles::flush() {
  flush(rows_);
  flush(facts_);
}

void RecordFiles::publish(const Status& status) const {
  status_.write_at(seat_on_node_ * static_cast<Int>(sizeof status), bytes_of(status));
}

}  // namespace iotwin
