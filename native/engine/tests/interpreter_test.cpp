#include <gtest/gtest.h>

#include <set>
#include <vector>

#include "interpreter/access_cursor.h"
#include "interpreter/evaluator.h"
#include "interpreter/payload.h"

namespace iotwin {
namespace {

std::vector<Int> offsets(const Layout& layout, Int size, Int count) {
  AccessCursor cursor;
  cursor.add_run(size, count);
  cursor.begin(layout, 0, 0);
  std::vector<Int> found(count);
  for (Int& offset : found) offset = cursor.next().offset;
  return found;
}

std::vector<std::byte> contents(Payload& payload, Int offset, Int size) {
  const std::byte* data = payload.source({7, {}}, offset, size);
  return {data, data + size};
}

TEST(AccessCursor, LaysBlocksAStrideApart) {
  Layout layout;
  layout.start = 5;
  layout.stride = 100;
  layout.block = 20;
  EXPECT_EQ(offsets(layout, 10, 5), (std::vector<Int>{5, 15, 105, 115, 205}));
}

TEST(AccessCursor, EndsABatchWithItsBlock) {
  Layout layout;
  layout.stride = 100;
  layout.block = 25;
  AccessCursor cursor;
  cursor.add_run(10, 9);
  cursor.begin(layout, 0, 0);
  EXPECT_EQ(cursor.next_adjacent(8).count, 3);
  const Batch second = cursor.next_adjacent(8);
  EXPECT_EQ(second.first.offset, 105);
  EXPECT_EQ(second.count, 2);
}

TEST(AccessCursor, WrapsWithoutLeavingItsRange) {
  Layout layout;
  layout.wrap = 25;
  EXPECT_EQ(offsets(layout, 10, 4), (std::vector<Int>{0, 10, 15, 5}));
}

TEST(AccessCursor, RefusesOffsetsBeyond64Bits) {
  Layout layout;
  layout.stride = Int{1} << 62;
  EXPECT_THROW(offsets(layout, 1, 4), Failure);
}

TEST(Permutation, VisitsEachPositionOnce) {
  for (const Int length : {1, 2, 5, 16, 17, 1000}) {
    const Permutation shuffle(length, 3, 4);
    std::set<Int> seen;
    for (Int position = 0; position < length; ++position) seen.insert(shuffle(position));
    EXPECT_EQ(static_cast<Int>(seen.size()), length);
    EXPECT_EQ(*seen.rbegin(), length - 1);
  }
}

TEST(Evaluator, DividesAsPythonDoes) {
  Plan plan;
  plan.slots = 2;
  const Evaluator value(plan, 0);
  const auto apply = [&](Op op, Int left, Int right) {
    return value(Term{op, 0, {Term{Op::kConst, left, {}}, Term{Op::kConst, right, {}}}});
  };
  EXPECT_EQ(apply(Op::kDivide, -7, 2), -4);
  EXPECT_EQ(apply(Op::kModulo, -7, 2), 1);
  EXPECT_EQ(apply(Op::kModulo, INT64_MIN, -1), 0);
  EXPECT_THROW(apply(Op::kDivide, INT64_MIN, -1), Failure);
  EXPECT_THROW(apply(Op::kModulo, 1, 0), Failure);
}

TEST(Table, SumsAcrossRuns) {
  const Table table("t", {5, 0, 2}, {3, 1, 2});
  EXPECT_EQ(table.before(6), 19);
  EXPECT_EQ(table.before(2), 10);
  EXPECT_EQ(table.at(4), 2);
  EXPECT_THROW(static_cast<void>(table.at(6)), Failure);
}

TEST(Payload, DoesNotDependOnHowItIsCutIntoTransfers) {
  Payload payload(1, true);
  const auto whole = contents(payload, 0, 3 * kPage);
  const auto part = contents(payload, 4091, 4099);
  EXPECT_TRUE(std::equal(part.begin(), part.end(), whole.begin() + 4091));
}

TEST(Payload, TellsAFlippedByteFromAHole) {
  Payload payload(1, true);
  auto data = contents(payload, 100, 5000);
  std::fill_n(data.begin() + 10, 50, std::byte{0});
  EXPECT_EQ(payload.mismatch({7, {}}, 100, data.data(), 5000, true), std::nullopt);
  EXPECT_EQ(payload.mismatch({7, {}}, 100, data.data(), 5000, false), 10);
  data[4321] ^= std::byte{1};
  EXPECT_EQ(payload.mismatch({7, {}}, 100, data.data(), 5000, true), 4321);
}

}  // namespace
}  // namespace iotwin
