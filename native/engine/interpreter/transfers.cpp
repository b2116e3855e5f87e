#include "interpreter/transfers.h"

#include <cstring>
#include <numeric>

#include "support/process.h"

namespace iotwin {
namespace {

// Small enough to stay in the first-level cache until it is written.
constexpr Int kBatchedPayload = 4 * kPage;

// Deals `events` out over `turns` as evenly as whole numbers allow.
class Spread {
 public:
  // `early` puts an event in the first turn; otherwise one falls in the last.
  Spread(Int events, Int turns, bool early)
      : each_(events / turns),
        rest_(events % turns),
        turns_(turns),
        carry_(early ? turns - 1 : 0) {}

  Int next() {
    carry_ += rest_;
    if (carry_ < turns_) return each_;
    carry_ -= turns_;
    return each_ + 1;
  }

 private:
  Int each_;
  Int rest_;
  Int turns_;
  Int carry_;
};

[[noreturn]] void fail_short(bool writing, Extent missing) {
  const std::string where = std::to_string(missing.offset) + ", with " +
                            std::to_string(missing.size) + " bytes of the transfer left";
  throw Failure(writing ? "a write moved nothing (is the disk full?) at offset " + where
                        : "the file ends at offset " + where);
}

Int whole_pages(Int size) { return (size / kPage + 1) * kPage; }

Int deepest_queue(const Plan& plan) {
  Int depth = 1;
  for (const Family& family : plan.families) depth = std::max(depth, family.depth);
  return depth;
}

Int queue_memory(const Plan& plan, Int rank) {
  const Int largest =
      std::max(plan.tables[plan.largest_read].at(rank), plan.tables[plan.largest_write].at(rank));
  const Int depth = deepest_queue(plan);
  return depth == 1 ? 0 : checked_multiply(depth, whole_pages(largest));
}

}  // namespace

Int Transfers::memory_for(const Plan& plan, Int rank, bool verify) {
  verify = verify || plan.verify;
  return plan.tables[plan.largest_read].at(rank) * (verify ? 2 : 1) + queue_memory(plan, rank) +
         Payload::memory_for(plan.tables[plan.largest_write].at(rank), verify);
}

void Transfers::prepare() {
  if (!data_.is_real) return;
  const Plan& plan = context_.plan;
  reserve(plan.tables[plan.largest_read].at(context_.rank),
          plan.tables[plan.largest_write].at(context_.rank));
  queued_.reserve(queue_memory(plan, context_.rank));
}

void Transfers::reserve(Int largest_read, Int largest_write) {
  data_.incoming.reserve(largest_read + 1);
  data_.payload.reserve(std::max(largest_write, kBatchedPayload));
  const Int depth = deepest_queue(context_.plan);
  if (depth > 1 && !ring_) ring_ = std::make_unique<Ring>(depth);
}

// How many threads there will be is not known before the run, and so neither is their memory.
void Transfers::prepare_thread(Int largest_read, Int largest_write) {
  if (!data_.is_real || (largest_read <= reserved_[0] && largest_write <= reserved_[1])) return;
  reserved_ = {std::max(reserved_[0], largest_read), std::max(reserved_[1], largest_write)};
  const Int needed = reserved_[0] + Payload::memory_for(reserved_[1], data_.is_verified);
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  if (const auto available = available_memory(); available && needed > *available) {
    throw Failure("another thread's buffers need " + std::to_string(needed / kMebibyte) +
                  " MiB, which this node does not have; give its 'spawn' fewer 'workers'");
  }
  reserve(reserved_[0], reserved_[1]);
}

void Transfers::lay_out(const step::Transfer& step, OpenFile& file) {
  const Evaluator& value = context_.value;
  Int& position = file.position[step.writing ? 1 : 0];
  Layout layout;
  layout.start = start_ = step.start ? value.at_least(0, *step.start, "'start'") : position;
  if (step.stride) layout.stride = value.at_least(0, *step.stride, "'stride'");
  if (step.block) layout.block = value.at_least(1, *step.block, "'block'");
  if (step.skip) layout.skip = value.at_least(0, *step.skip, "'skip'");
  if (step.wrap) layout.wrap = value.at_least(1, *step.wrap, "'wrap'");
  layout.order = step.order;

  cursor_.clear();
  for (const auto& [size, count] : step.sizes) {
    cursor_.add_run(value.at_least(0, size, "a size"), value.at_least(0, count, "a count"));
  }
  if (step.rest_in) {
    const Int piece = value.at_least(1, *step.rest_in, "'transfer'");
    const Int rest = std::max(files_.bytes_of(file).size() - layout.start, Int{0});
    cursor_.add_run(piece, rest / piece);
    cursor_.add_run(rest % piece, rest % piece == 0 ? 0 : 1);
  }
  cursor_.begin(layout, data_.next_key(), context_.plan.seed);
  position = cursor_.following();
}

inline Int Transfers::call(const Access& access, Extent extent) {
  Recorder& recorder = context_.recorder;
  const auto claim = files_.claim(access.file, extent, access.writing, !access.collective);
  if (access.writing) {
    const std::byte* data = data_.is_real ? data_.payload.source(access.file.location.content,
                                                                 extent.offset, extent.size)
                                          : nullptr;
    return recorder.sampled(true, [&] {
      return access.bytes.write(extent.offset, data, extent.size, access.collective);
    });
  }
  if (data_.is_real) data_.incoming.reserve(extent.size);
  return recorder.sampled(false, [&] {
    return access.bytes.read(extent.offset, data_.incoming.data(), extent.size, access.collective);
  });
}

inline void Transfers::go_to(const Access& access, Int offset) {
  if (access.is_stream && access.bytes.must_seek(offset)) {
    access.bytes.seek(offset);
    ++access.layer.seeks;
  }
}

Int Transfers::read_short(const Access& access, Extent extent) {
  go_to(access, extent.offset);
  if (data_.is_real) data_.incoming.reserve(extent.size);
  std::byte* data = data_.incoming.data();
  const auto claim = files_.claim(access.file, extent, false, !access.collective);
  const Int got = context_.recorder.sampled(false, [&] {
    return access.bytes.read_short(extent.offset, data, extent.size, access.collective);
  });
  context_.recorder.count_call(access.layer, false, access.collective, got);
  if (data_.is_verified) data_.verifier.check(access.file, {extent.offset, got}, data);
  if (got > 0) context_.recorder.note_data_in(access.file.family, access.file.index);
  return got;
}

inline void Transfers::transfer(const Access& access, Extent extent) {
  go_to(access, extent.offset);
  do {
    const Int wanted = std::min(extent.size, access.largest_call);
    const Int moved = call(access, {extent.offset, wanted});
    // The peers of a collective call would not join in a second try.
    if (moved < wanted && (moved == 0 || access.collective)) {
      fail_short(access.writing, {extent.offset + moved, extent.size - moved});
    }
    context_.recorder.count_call(access.layer, access.writing, access.collective, moved);
    if (data_.is_verified && access.writing)
      data_.verifier.remember(access.file, {extent.offset, moved});
    if (data_.is_verified && !access.writing) {
      data_.verifier.check(access.file, {extent.offset, moved}, data_.incoming.data());
    }
    extent = {extent.offset + moved, extent.size - moved};
  } while (extent.size > 0);
}

// The loop that short calls spend their time in: payload and counts are handled once for all.
void Transfers::transfer_unsampled(const Access& access, Batch batch) {
  const auto [offset, size] = batch.first;
  const Content content = access.file.location.content;
  auto claim = files_.claim(access.file, {offset, size * batch.count}, access.writing, true);
  auto [whole, moved] =
      access.writing ? access.bytes.write_series(
                           offset, data_.payload.computed(content, offset, size * batch.count),
                           size, batch.count)
                     : access.bytes.read_series(offset, data_.incoming.data(), size, batch.count);
  claim.reset();
  Recorder& recorder = context_.recorder;
  recorder.count_call(access.layer, access.writing, false, size, whole);
  recorder.pass(access.writing, whole);
  if (whole == batch.count) return;

  // After a short call, the rest take the careful way.
  if (moved == 0) fail_short(access.writing, {offset + whole * size, size});
  recorder.count_call(access.layer, access.writing, false, moved);
  transfer(access, {offset + whole * size + moved, size - moved});
  while (++whole < batch.count) transfer(access, {offset + whole * size, size});
}

void Transfers::run_plainly(const Access& access) {
  const Int largest = std::max(cursor_.largest(), Int{1});
  const bool may_batch =
      data_.is_real && !data_.is_verified && !access.collective && !access.is_stream;
  const Int longest_batch =
      may_batch ? (access.writing ? kBatchedPayload : kMebibyte) / largest : 0;
  if (longest_batch > 0 && !access.writing) data_.incoming.reserve(largest);
  for (Int left = cursor_.transfers(); left > 0;) {
    const Int most = std::min(longest_batch, context_.recorder.unsampled(access.writing));
    if (most == 0) {
      transfer(access, cursor_.next());
      --left;
    } else {
      const Batch batch = cursor_.next_adjacent(most);
      transfer_unsampled(access, batch);
      left -= batch.count;
    }
  }
}

void Transfers::run(const step::Transfer& step) {
  OpenFile& file = files_.find(step.file);
  const Family& family = context_.plan.families[file.family];
  Recorder& recorder = context_.recorder;
  const Access access{
      file,         files_.bytes_of(file), recorder.layer(family.api), family.api.largest_call,
      step.writing, step.collective,       family.api.is_stream,       step.nonblocking};
  const bool needs_view = step.gather || step.loops;
  if (needs_view) {
    OpenFiles::complete(file);
  } else if (file.pending && file.pending->has_view) {
    throw Failure("a non-blocking access with 'gather' must 'complete' before one without");
  }
  if (step.nonblocking) access.bytes.set_nonblocking(true);
  const auto work = [&] {
    const auto turn = files_.take_turn(file);
    if (step.loops) return run_in_one_call(step, access);
    if (step.nonblocking) pending_in(access);
    lay_out(step, file);
    if (!step.writing) files_.sample_cache(file, start_, start_, cursor_.volume());
    if (step.gather) {
      return run_gathered(step, access, context_.value.at_least(1, *step.gather, "'gather'"));
    }
    const Int padding = step.padded ? missing_calls(step, access) : 0;
    if (step.seeks || step.syncs || step.pause || step.may_be_short || step.nonblocking) {
      run_with_extras(step, access);
    } else if (family.depth > 1 && ring_) {
      run_queued(access, family.depth);
    } else {
      run_plainly(access);
    }
    pad(access, padding);
  };
  const bool meets = family.api.is_collective && (step.collective || step.syncs || needs_view);
  const Int& total = access.layer.bytes[step.writing ? 1 : 0];
  const Int before = total;
  const Int syncs_before = access.layer.syncs;
  recorder.timed(step.writing ? Action::kWrite : Action::kRead,
                 meets ? State::kMeeting : State::kCalling, work);
  if (step.nonblocking) access.bytes.set_nonblocking(false);
  if (step.writing) {
    files_.note_write(file, total - before);
  } else if (!step.loops) {
    const Int end = std::max(cursor_.following(), start_ + cursor_.largest());
    files_.note_read(file, {start_, end}, total - before);
  }
  // The last of a step's syncs follows its last call.
  if (access.layer.syncs > syncs_before && !access.is_stream) files_.note_sync(file);
  if (cursor_.volume() > 0 && !step.may_be_short && !step.loops)
    recorder.note_data_in(file.family, file.index);
}

void Transfers::run_with_extras(const step::Transfer& step, const Access& access) {
  const auto amount = [&](const MaybeTerm& term, const char* what) {
    return term ? context_.value.at_least(0, *term, what) : 0;
  };
  Recorder& recorder = context_.recorder;
  const auto charged_to = [&](Action action, auto work) {
    const Int began = now();
    work();
    recorder.recharge(access.writing ? Action::kWrite : Action::kRead, action, now() - began);
  };
  // Seeks and syncs happen even where nothing is transferred.
  const Int turns = std::max(cursor_.transfers(), Int{1});
  Spread seeks(amount(step.seeks, "'seeks'"), turns, true);
  Spread syncs(amount(step.syncs, "'syncs'"), turns, false);
  const Int gap = cursor_.transfers() > 0 ? amount(step.pause, "'pause'") : 0;
  // Adjacent reads go on from where a short one ended, as they do at a file's own position.
  const bool is_adjacent =
      !step.stride && !step.skip && !step.wrap && step.order == Order::kSequential;
  Int missed = 0;

  for (Int turn = 0; turn < turns; ++turn) {
    Extent extent = cursor_.transfers() > 0 ? cursor_.next() : Extent{start_, 0};
    extent.offset -= missed;
    for (Int left = seeks.next(); left > 0; --left, ++access.layer.seeks) {
      access.bytes.seek(extent.offset);
    }
    if (cursor_.transfers() > 0 && step.may_be_short) {
      const Int got = read_short(access, extent);
      if (is_adjacent) missed += extent.size - got;
    } else if (cursor_.transfers() > 0 && step.nonblocking) {
      const auto claim = files_.claim(access.file, extent, access.writing, false);
      start(access, {&extent, &extent + 1, extent.size}, false);
    } else if (cursor_.transfers() > 0) {
      transfer(access, extent);
    }
    for (Int left = syncs.next(); left > 0; --left, ++access.layer.syncs) {
      charged_to(Action::kSync, [&] {
        access.bytes.sync(access.is_stream ? SyncLevel::kLibrary : SyncLevel::kStorage);
      });
    }
    if (gap > 0) pause(access, gap);
  }
  access.file.position[0] -= missed;
}

void Transfers::pause(const Access& access, Int duration) {
  Gauge& state = context_.recorder.activity().state;
  const Int before = state.get();
  state.set(static_cast<Int>(State::kIdle));
  const Int began = now();
  context_.pause(duration);
  context_.recorder.recharge(access.writing ? Action::kWrite : Action::kRead, Action::kCompute,
                             now() - began);
  state.set(before);
}

Int Transfers::missing_calls(const step::Transfer& step, const Access& access) {
  const Int own = cursor_.calls(access.largest_call);
  return context_.peers(step.file.team).maximum(own) - own;
}

void Transfers::pad(const Access& access, Int calls) {
  for (Int left = calls; left > 0; --left) {
    if (access.writing) {
      access.bytes.write(0, data_.incoming.data(), 0, true);
    } else {
      access.bytes.read(0, data_.incoming.data(), 0, true);
    }
    ++access.layer.padding;
  }
}

void Transfers::run_queued(const Access& access, Int depth) {
  struct Request {
    Extent extent;
    Int began = 0;
  };
  const Int room = whole_pages(std::min(cursor_.largest(), access.largest_call));
  queued_.reserve(checked_multiply(room, depth));
  std::vector<Request> requests(depth);
  const auto submit = [&](Int tag, Extent extent) {
    std::byte* data = queued_.data() + tag * room;
    const Int size = std::min(extent.size, access.largest_call);
    if (access.writing) {
      std::memcpy(data, data_.payload.source(access.file.location.content, extent.offset, size),
                  size);
    }
    files_.claim(access.file, {extent.offset, size}, access.writing, false).reset();
    requests[tag] = {extent, now()};
    ring_->submit(access.bytes.descriptor(), access.writing, extent.offset, data, size, tag);
  };

  Int unsent = cursor_.transfers();
  Int in_flight = 0;
  for (; in_flight < depth && unsent > 0; --unsent) submit(in_flight++, cursor_.next());
  while (in_flight > 0) {
    const auto [tag, moved] = ring_->await();
    const auto [extent, began] = requests[tag];
    if (moved < 0) fail_call(access.writing ? "write" : "read", static_cast<int>(-moved));
    if (moved == 0 && extent.size > 0) fail_short(access.writing, extent);
    context_.recorder.add_latency(access.writing, now() - began, 1);
    context_.recorder.count_call(access.layer, access.writing, false, moved);
    if (data_.is_verified && access.writing)
      data_.verifier.remember(access.file, {extent.offset, moved});
    if (data_.is_verified && !access.writing) {
      data_.verifier.check(access.file, {extent.offset, moved}, queued_.data() + tag * room);
    }
    if (moved < extent.size) {
      submit(tag, {extent.offset + moved, extent.size - moved});
    } else if (unsent-- > 0) {
      submit(tag, cursor_.next());
    } else {
      --in_flight;
    }
  }
}

}  // namespace iotwin
