#pragma once

#include <optional>
#include <string>

#include "interpreter/context.h"

namespace iotwin {

// Marker files that say a file is complete. Size is no evidence: the last region may land first.
class Publications {
 public:
  explicit Publications(Context& context) : context_(context) {}

  void run(const step::Publish& step);
  // The index that was found; none only for an optional file that is absent.
  std::optional<Int> await(const step::Await& step);
  void withdraw(std::size_t family, Int index);

  // Tells the jobs that wait on this one, in the same directory, that it has failed.
  static void announce_failure(const Settings& settings);

 private:
  [[nodiscard]] std::string folder(const Family& family) const;
  // The index if it is published, or the highest one if none is given; else -1.
  [[nodiscard]] Int look_up(const Family& family, std::optional<Int> index) const;
  [[nodiscard]] Int poll(const Family& family, std::optional<Int> index, Int deadline) const;

  Context& context_;
};

}  // namespace iotwin
