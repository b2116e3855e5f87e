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
  [[nodiscard]] Dimensions dimensions(Int least, const std::vector<Term>& terms) const;

  Context& context_;
  OpenFiles& files_;
  Data& data_;
};

}  // namespace iotwin
