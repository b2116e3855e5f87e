#include "interpreter/evaluator.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace iotwin {
namespace {

// Both round towards minus infinity, as Python does.
Int divide(Int left, Int right) {
  if (right == 0) throw Failure("division by zero");
  if (right == -1) return checked_subtract(0, left);
  return left / right - static_cast<Int>(left % right != 0 && (left < 0) != (right < 0));
}

Int modulo(Int left, Int right) {
  if (right == 0) throw Failure("division by zero");
  const Int rest = right == -1 ? 0 : left % right;
  return rest != 0 && (rest < 0) != (right < 0) ? rest + right : rest;
}

Int apply(Op op, Int left, Int right) {
  switch (op) {
    case Op::kAdd: return checked_add(left, right);
    case Op::kSubtract: return checked_subtract(left, right);
    case Op::kMultiply: return checked_multiply(left, right);
    case Op::kDivide: return divide(left, right);
    case Op::kModulo: return modulo(left, right);
    case Op::kEqual: return static_cast<Int>(left == right);
    case Op::kUnequal: return static_cast<Int>(left != right);
    case Op::kLess: return static_cast<Int>(left < right);
    case Op::kAtMost: return static_cast<Int>(left <= right);
    case Op::kGreater: return static_cast<Int>(left > right);
    case Op::kAtLeast: return static_cast<Int>(left >= right);
    case Op::kMin: return std::min(left, right);
    default: return std::max(left, right);
  }
}

void append_zero_padded(Int number, std::size_t width, std::string& text) {
  std::array<char, 20> digits{};
  const std::size_t length =
      std::to_chars(digits.begin(), digits.end(), number).ptr - digits.data();
  const std::size_t start = text.size();
  text.append(digits.data(), length);
  if (length < width) text.insert(start + (number < 0 ? 1 : 0), width - length, '0');
}

}  // namespace

Int Evaluator::compound(const Term& term) const {
  const Evaluator& value = *this;
  const Int first = value(term.args[0]);
  switch (term.op) {
    case Op::kAt: return plan_.tables[term.value].at(first);
    case Op::kBefore: return plan_.tables[term.value].before(first);
    case Op::kIf: return value(term.args[first != 0 ? 1 : 2]);
    case Op::kPerm: return Permutation(value(term.args[1]), value(term.args[2]), term.value)(first);
    default: return apply(term.op, first, value(term.args[1]));
  }
}

void Evaluator::fail_too_small(Int least, Int value, const char* what) {
  throw Failure(std::string(what) + " is " + std::to_string(value) + ", but must be at least " +
                std::to_string(least));
}

void Evaluator::append(const Template& parts, std::string& result) const {
  for (const TemplatePart& part : parts) {
    result += part.text;
    if (!part.number) continue;
    const Int number = (*this)(*part.number);
    if (!part.names) {
      append_zero_padded(number, part.width, result);
      continue;
    }
    const NameList& names = plan_.names[*part.names];
    if (static_cast<Bits>(number) >= names.starts.size()) {
      throw Failure("index " + std::to_string(number) + " is outside a list of names");
    }
    result += &names.text[names.starts[number]];
  }
}

}  // namespace iotwin
