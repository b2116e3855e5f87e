#include "interpreter/access_cursor.h"

#include <algorithm>

namespace iotwin {

void AccessCursor::clear() {
  runs_.clear();
  transfers_ = volume_ = largest_ = taken_ = 0;
  run_ = 0;
}

void AccessCursor::add_run(Int size, Int count) {
  if (count == 0) return;
  runs_.push_back({size, count, transfers_, volume_});
  largest_ = std::max(largest_, size);
  transfers_ = checked_add(transfers_, count);
  volume_ = checked_add(volume_, checked_multiply(size, count));
}

void AccessCursor::begin(const Layout& layout, Bits key, Bits seed) {
  layout_ = layout;
  if (!layout.stride) layout_.block = 0;
  is_plain_ = layout.order == Order::kSequential && (!layout.stride || layout.block != 0) &&
              layout.skip == 0 && layout.wrap == 0;
  position_ = 0;
  if (layout.order == Order::kShuffled || layout.order == Order::kMixed) {
    shuffle_ = Permutation(transfers_, key, seed);
  }
  // Once this bound fits, no offset can overflow.
  checked_add(following(), volume_);
}

Int AccessCursor::calls(Int largest_call) const {
  Int count = 0;
  for (const Run& run : runs_)
    count += (std::max(run.size - 1, Int{0}) / largest_call + 1) * run.count;
  return count;
}

Int AccessCursor::following() const {
  Int length = 0;
  if (layout_.stride) {
    const Int blocks = layout_.block == 0 || volume_ == 0 ? 0 : (volume_ - 1) / layout_.block + 1;
    length = checked_multiply(layout_.block == 0 ? transfers_ : blocks, *layout_.stride);
  } else {
    length = checked_add(volume_, checked_multiply(transfers_, layout_.skip));
  }
  return checked_add(layout_.start, layout_.wrap == 0 ? length : std::min(length, layout_.wrap));
}

Extent AccessCursor::next_in_general() {
  const Int turn = taken_++;
  Int number = turn;
  if (layout_.order == Order::kBackward) number = transfers_ - 1 - turn;
  if (layout_.order == Order::kShuffled || layout_.order == Order::kMixed) number = shuffle_(turn);
  const Run& run = *(std::upper_bound(runs_.begin(), runs_.end(), number,
                                      [](Int wanted, const Run& r) { return wanted < r.first; }) -
                     1);

  // Where the transfer would lie if all were packed together.
  Int packed = run.bytes_before + (number - run.first) * run.size;
  if (layout_.order == Order::kMixed) {
    packed = position_;
    position_ += run.size;
    number = turn;
  }
  Int offset = packed + number * layout_.skip;
  if (layout_.stride) {
    offset = layout_.block == 0 ? number * *layout_.stride
                                : packed / layout_.block * *layout_.stride + packed % layout_.block;
  }
  if (layout_.wrap != 0) {
    offset = std::min(offset % layout_.wrap, std::max(layout_.wrap - run.size, Int{0}));
  }
  return {layout_.start + offset, run.size};
}

}  // namespace iotwin
