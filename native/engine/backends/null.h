#pragma once

#include <ostream>

#include "backends/backend.h"

namespace iotwin {

// Moves nothing. Given a stream, it lists each call there as one line of JSON.
class NullStorage final : public Storage {
 public:
  explicit NullStorage(std::ostream* listing) : listing_(listing) {}

  std::unique_ptr<ByteFile> open_bytes(const OpenRequest& request) override;
  std::unique_ptr<ArrayFile> open_arrays(const OpenRequest& request) override;
  void call(MetaCall call, const std::string& path, const std::string& to) override;
  [[nodiscard]] bool is_real() const override { return false; }
  void note(const JsonObject& event) override;

 private:
  std::ostream* listing_;
};

}  // namespace iotwin
