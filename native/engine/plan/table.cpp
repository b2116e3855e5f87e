#include "plan/table.h"

#include <algorithm>
#include <utility>

#include "plan/document.h"

namespace iotwin {

Table::Table(std::string name, std::vector<Int> values, const std::vector<Int>& repeats)
    : name_(std::move(name)), values_(std::move(values)) {
  if (values_.size() != repeats.size()) fail_damaged_plan("a table's columns differ in length");
  starts_.reserve(repeats.size() + 1);
  for (const Int count : repeats) {
    if (count < 1) fail_damaged_plan("a table has an empty run");
    starts_.push_back(checked_add(starts_.back(), count));
  }
}

std::size_t Table::run_of(Int row, Int limit) const {
  if (row < 0 || row >= limit) {
    throw Failure("index " + std::to_string(row) + " is outside table '" + name_ + "' of " +
                  std::to_string(size()) + " entries");
  }
  if (size() == static_cast<Int>(values_.size())) return row;
  return std::upper_bound(starts_.begin(), starts_.end(), row) - starts_.begin() - 1;
}

Int Table::before(Int row) const {
  const std::size_t run = run_of(row, checked_add(size(), 1));
  if (sums_.empty()) sums_.push_back(0);
  for (std::size_t summed = sums_.size() - 1; summed < run; ++summed) {
    const Int length = starts_[summed + 1] - starts_[summed];
    sums_.push_back(checked_add(sums_.back(), checked_multiply(values_[summed], length)));
  }
  if (run == values_.size()) return sums_[run];
  return checked_add(sums_[run], checked_multiply(values_[run], row - starts_[run]));
}

std::optional<Int> Table::find(Int value) const {
  const auto found = std::lower_bound(values_.begin(), values_.end(), value);
  if (found == values_.end() || *found != value) return std::nullopt;
  return starts_[found - values_.begin()];
}

}  // namespace iotwin
