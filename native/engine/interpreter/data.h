#pragma once

#include <algorithm>

#include "interpreter/verifier.h"

namespace iotwin {

// What a rank writes, where it reads to, and the check of both. Bytes and arrays share it.
struct Data {
  explicit Data(Context& context)
      : is_real(context.storage.is_real()),
        is_verified(is_real && (context.settings.verify || context.plan.verify)),
        payload(mix(mix(context.plan.seed) ^ static_cast<Bits>(context.rank)),
                is_verified || has_noise(context.plan)),
        verifier(context, payload),
        next_key_(mix(context.rank)) {}

  // Differs between ranks, and between the accesses of one.
  Bits next_key() { return next_key_++; }
  // A task's keys must not depend on the thread that happens to run it.
  void restart_keys(Bits first) { next_key_ = first; }

  bool is_real;
  bool is_verified;
  Payload payload;
  Verifier verifier;
  Buffer incoming;

 private:
  static bool has_noise(const Plan& plan) {
    return std::any_of(plan.families.begin(), plan.families.end(),
                       [](const Family& family) { return family.noise.has_value(); });
  }

  Bits next_key_;
};

}  // namespace iotwin
