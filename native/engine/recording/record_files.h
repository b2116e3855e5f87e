#pragma once

#include <mutex>
#include <string>

#include "recording/recorder.h"
#include "support/unseen.h"

namespace iotwin {

// The files of one node in the records directory. Its ranks append whole records to them, which is
// safe among the processes of one kernel on any file system.
class RecordFiles final : public RecordSink {
 public:
  RecordFiles(const std::string& directory, Int node, Int seat_on_node);

  void add(const Row& row) override { buffer(rows_, row); }
  void add(const Fact& fact) override { buffer(facts_, fact); }
  void flush();
  void publish(const Status& status) const;
  // Of the rows and facts that this rank has flushed: the number of their bytes, and the sum.
  [[nodiscard]] std::array<Int, 2> written();

 private:
  struct Stream {
    unseen::File file;
    std::string pending;
  };

  template <typename Record>
  void buffer(Stream& stream, const Record& record);
  void flush(Stream& stream);

  std::mutex pending_mutex_;
  std::mutex writing_mutex_;
  Stream rows_;
  Stream facts_;
  unseen::File status_;
  Int seat_on_node_;
  std::array<Int, 2> written_{};
};

}  // namespace iotwin
