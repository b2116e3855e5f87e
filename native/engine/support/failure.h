#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace iotwin {

// Says only the cause: the one handler in main adds rank, step and path.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] inline void fail_call(const std::string& call, int error = errno) {
  throw Failure(call + " failed: " + std::generic_category().message(error));
}

}  // namespace iotwin
