#pragma once

#include <string>
#include <vector>

#include "plan/plan.h"

namespace iotwin {

// One rank's variables. src/iotwin/plan/terms.py evaluates the same terms for all ranks.
class Evaluator {
 public:
  Evaluator(const Plan& plan, Int rank) : plan_(plan), slots_(plan.slots) {
    slots_[kRankSlot] = rank;
  }

  Int& slot(std::size_t number) { return slots_[number]; }
  std::vector<Int>& slots() { return slots_; }

  [[nodiscard]] Int operator()(const Term& term) const {
    if (term.op == Op::kConst) return term.value;
    return term.op == Op::kSlot ? slots_[term.value] : compound(term);
  }

  [[nodiscard]] Int at_least(Int least, const Term& term, const char* what) const {
    const Int value = (*this)(term);
    if (value < least) fail_too_small(least, value, what);
    return value;
  }

  void append(const Template& parts, std::string& result) const;
  [[nodiscard]] std::string render(const Template& parts) const {
    std::string result;
    append(parts, result);
    return result;
  }

 private:
  [[nodiscard]] Int compound(const Term& term) const;
  [[noreturn]] static void fail_too_small(Int least, Int value, const char* what);

  const Plan& plan_;
  std::vector<Int> slots_;
};

}  // namespace iotwin
