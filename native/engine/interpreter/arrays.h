#pragma once

#include "interpreter/data.h"

namespace iotwin {

// The steps that define groups and datasets, and move hyperslabs.
class Arrays {
 public:
  Arrays(Context& context, OpenFiles& files, Data& data)
      : context_(context), files_(files), data_(data) {}

  void run(const step::Define& step);
  void run(const step::Extend& step);
  void run(const step::Slab& step);
  // For where the program turns from defining to anything else, which all ranks find alike.
  void end_definitions() {
    if (!defining_.empty()) end_each_definition();
  }

 private:
  void evaluate(Int least, const std::vector<Term>& terms, Dimensions& values) const;
  void end_each_definition();
  const Hyperslab& select(const step::Slab& step);
  void choose_points(const step::Slab& step, Int count);

  Context& context_;
  OpenFiles& files_;
  Data& data_;
  // In the order of their first definitions.
  std::vector<OpenFile*> defining_;
  // Kept between calls, so that none allocates.
  Hyperslab slab_{};
  std::vector<Int> chosen_;
};

}  // namespace iotwin
