#pragma once

#include <hdf5.h>

#include <algorithm>
#include <array>
#include <deque>
#include <unordered_map>

#include "backends/backend.h"

// HDF5's errors and identifiers, as exceptions and objects.
namespace iotwin::hdf5 {

constexpr std::size_t kOpenDatasets = 64;

[[noreturn]] inline void fail_hdf5(const std::string& call) {
  const int error = errno;
  if (error == ENOSPC || error == EDQUOT || error == EFBIG || error == EROFS || error == EACCES) {
    fail_call(call, error);
  }
  std::string cause;
  const auto keep_innermost = [](unsigned depth, const H5E_error2_t* entry, void* found) -> herr_t {
    if (depth == 0) *static_cast<std::string*>(found) = entry->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
  std::replace(cause.begin(), cause.end(), '\n', ' ');
  throw Failure(call + " failed: " + cause);
}

template <typename Result>
Result check(Result result, const char* call, const std::string& name = {}) {
  if (result < 0) fail_hdf5(name.empty() ? call : call + (" of '" + name + "'"));
  return result;
}

// Owns a property list or a dataspace, which a rank may close on its own.
class Local {
 public:
  explicit Local(hid_t id) : id_(check(id, "an HDF5 call")) {}
  Local(const Local&) = delete;
  Local& operator=(const Local&) = delete;
  ~Local() { H5Idec_ref(id_); }
  [[nodiscard]] hid_t id() const { return id_; }

 private:
  hid_t id_;
};

// Dimensions as HDF5 takes them. Only the axes in use are set.
class Sizes {
 public:
  explicit Sizes(const Dimensions& dimensions) {
    if (dimensions.size() > values_.size()) throw Failure("HDF5 allows at most 32 dimensions");
    for (std::size_t axis = 0; axis < dimensions.size(); ++axis) values_[axis] = dimensions[axis];
  }
  hsize_t* data() { return values_.data(); }

 private:
  std::array<hsize_t, H5S_MAX_RANK> values_;
};

static_assert(static_cast<hsize_t>(kUnlimited) == H5S_UNLIMITED);

inline hid_t dataspace(const Dimensions& shape, const Dimensions& limit = {}) {
  if (shape.empty()) return H5Screate(H5S_SCALAR);
  return H5Screate_simple(static_cast<int>(shape.size()), Sizes(shape).data(),
                          limit.empty() ? nullptr : Sizes(limit).data());
}

inline hid_t native_type(ElementType type) {
  if (type.kind == 'f') return type.size == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
  const std::array<hid_t, 8> integers{H5T_NATIVE_INT8,   H5T_NATIVE_INT16, H5T_NATIVE_INT32,
                                      H5T_NATIVE_INT64,  H5T_NATIVE_UINT8, H5T_NATIVE_UINT16,
                                      H5T_NATIVE_UINT32, H5T_NATIVE_UINT64};
  return integers.at(__builtin_ctzll(type.size) + (type.kind == 'u' ? 4 : 0));
}

// An open dataset with its dataspace, which is selected anew for each transfer.
struct Dataset {
  explicit Dataset(hid_t opened) : id(opened), space(H5Dget_space(id)) {
    std::array<hsize_t, H5S_MAX_RANK> now{};
    std::array<hsize_t, H5S_MAX_RANK> most{};
    const int rank =
        check(H5Sget_simple_extent_dims(space.id(), now.data(), most.data()), "H5Sget");
    shape.assign(now.begin(), now.begin() + rank);
    limit.assign(most.begin(), most.begin() + rank);
  }

  hid_t id;
  Local space;
  Dimensions shape;
  Dimensions limit;
};

// The datasets opened last, closed in the order of their opening.
class DatasetCache {
 public:
  [[nodiscard]] const Dataset* find(const std::string& name) const {
    const auto found = datasets_.find(name);
    return found == datasets_.end() ? nullptr : &found->second;
  }

  const Dataset& add(const std::string& name, hid_t id) {
    shrink_to(kOpenDatasets - 1);
    order_.push_back(name);
    return datasets_.try_emplace(name, id).first->second;
  }

  void shrink_to(std::size_t count) {
    for (; order_.size() > count; order_.pop_front()) close(order_.front());
  }

  void remove(const std::string& name) {
    if (find(name) == nullptr) return;
    close(name);
    order_.erase(std::find(order_.begin(), order_.end(), name));
  }

  // After the dataset's shape has changed.
  void refresh(const std::string& name) {
    if (const auto old = datasets_.extract(name)) datasets_.try_emplace(name, old.mapped().id);
  }

 private:
  void close(const std::string& name) {
    check(H5Dclose(datasets_.extract(name).mapped().id), "H5Dclose", name);
  }

  std::unordered_map<std::string, Dataset> datasets_;
  std::deque<std::string> order_;
};

}  // namespace iotwin::hdf5
