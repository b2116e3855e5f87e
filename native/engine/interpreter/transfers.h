#pragma once

#include "backends/ring.h"
#include "interpreter/data.h"

namespace iotwin {

// The steps that move bytes.
class Transfers {
 public:
  Transfers(Context& context, OpenFiles& files, Data& data)
      : context_(context), files_(files), data_(data) {}

  // The buffers that a rank needs.
  static Int memory_for(const Plan& plan, Int rank, bool verify);
  // Allocates them, so that no timed call has to.
  void prepare();
  void prepare_thread(Int largest_read, Int largest_write);

  void run(const step::Transfer& step);

 private:
  // One access under way.
  struct Access {
    OpenFile& file;
    ByteFile& bytes;
    LayerCounters& layer;
    Int largest_call;
    bool writing;
    bool collective;
    bool is_stream;
    bool nonblocking;
  };

  void reserve(Int largest_read, Int largest_write);
  void lay_out(const step::Transfer& step, OpenFile& file);
  void transfer(const Access& access, Extent extent);
  // Returns the bytes that it got.
  Int read_short(const Access& access, Extent extent);
  static void go_to(const Access& access, Int offset);
  Int call(const Access& access, Extent extent);
  void transfer_unsampled(const Access& access, Batch batch);
  void run_plainly(const Access& access);
  void run_with_extras(const step::Transfer& step, const Access& access);
  void run_queued(const Access& access, Int depth);
  // In gathering.cpp.
  void run_gathered(const step::Transfer& step, const Access& access, Int gather);
  void run_in_one_call(const step::Transfer& step, const Access& access);
  void collect(const step::Transfer& step, OpenFile& file, std::size_t depth);
  // Adds to `extents_`.
  void take_extents(Int count);
  void call_through_view(const Access& access, const Extent* first, const Extent* last);
  void leave_view(const Access& access);
  void end_view(OpenFile& file, Int read_end) const;
  void call_gathered(const Access& access, const ExtentList& list);
  // In nonblocking.cpp.
  std::byte* hold_buffer(Pending& pending, Int size);
  Pending& pending_in(const Access& access);
  void start(const Access& access, const ExtentList& list, bool in_view);
  void complete(OpenFile& file);

  void pause(const Access& access, Int duration);
  // Collective, and so asked before the first call.
  Int missing_calls(const step::Transfer& step, const Access& access);
  void pad(const Access& access, Int calls);

  Context& context_;
  OpenFiles& files_;
  Data& data_;
  Buffer queued_;
  std::unique_ptr<Ring> ring_;
  AccessCursor cursor_;
  std::vector<Extent> extents_;
  Int start_ = 0;
  // The largest read and write that a thread has buffers for.
  std::array<Int, 2> reserved_{-1, -1};
  // Of the last extent taken in this access.
  Int extents_end_ = 0;
  // By size.
  std::multimap<Int, std::unique_ptr<Buffer>> spare_buffers_;
};

}  // namespace iotwin
