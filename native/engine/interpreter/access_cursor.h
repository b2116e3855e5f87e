#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "plan/plan.h"

namespace iotwin {

struct Batch {
  Extent first;
  Int count = 0;
};

struct Layout {
  Int start = 0;
  std::optional<Int> stride;
  // Zero where the access gives none.
  Int block = 0;
  Int skip = 0;
  Int wrap = 0;
  Order order = Order::kSequential;
};

// Yields the transfers of one access without storing them. src/iotwin/plan/spans.py
// computes how far the same layout reaches.
class AccessCursor {
 public:
  void clear();
  void add_run(Int size, Int count);
  void begin(const Layout& layout, Bits key, Bits seed);

  [[nodiscard]] Int transfers() const { return transfers_; }
  [[nodiscard]] Int volume() const { return volume_; }
  [[nodiscard]] Int largest() const { return largest_; }
  [[nodiscard]] Int calls(Int largest_call) const;
  // Where an access without a start continues after this one.
  [[nodiscard]] Int following() const;

  Extent next() { return next_adjacent(1).first; }

  // Takes up to `most` transfers of one size that follow each other without a gap.
  Batch next_adjacent(Int most) {
    if (!is_plain_) return {next_in_general(), 1};
    while (taken_ == runs_[run_].first + runs_[run_].count) ++run_;
    const Run& run = runs_[run_];
    Batch batch{{layout_.start + position_, run.size},
                std::min(most, run.first + run.count - taken_)};
    if (layout_.block != 0) {
      const Int within = position_ % layout_.block;
      batch.first.offset =
          layout_.start + position_ / layout_.block * layout_.stride.value_or(0) + within;
      if (run.size > 0)
        batch.count = std::min(batch.count, (layout_.block - within - 1) / run.size + 1);
    }
    position_ += run.size * batch.count;
    taken_ += batch.count;
    return batch;
  }

 private:
  struct Run {
    Int size;
    Int count;
    Int first;
    Int bytes_before;
  };

  Extent next_in_general();

  std::vector<Run> runs_;
  Layout layout_;
  Permutation shuffle_{1, 0, 0};
  // In order and packed, at least within each block.
  bool is_plain_ = true;
  Int transfers_ = 0;
  Int volume_ = 0;
  Int largest_ = 0;
  Int taken_ = 0;
  Int position_ = 0;
  std::size_t run_ = 0;
};

}  // namespace iotwin
