#pragma once

#include "interpreter/data.h"

namespace iotwin {

// The steps that define groups and datasets, and move hyperslabs.
class Arrays {
 public:
  Arrays(Context& context, OpenFiles& files, Data& data)
      : context_(context), files_(files), data_(data) {}

  void run(const step::Define& step);
  void run(const step::Slab& step);

 private:
  void evaluate(Int least, const std::vector<Term>& terms, Dimensions& values) const;
  const Hyperslab& select(const step::Slab& step);

  Context& context_;
  OpenFiles& files_;
  Data& data_;
  // Kept between calls, so that none allocates.
  Hyperslab slab_{};
};

}  // namespace iotwin
