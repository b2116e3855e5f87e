#include <hdf5.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <unordered_map>

#include "backends/mpi_hints.h"
#include "backends/registry.h"
#include "parallel/mpi_job.h"
#include "support/unseen.h"

namespace iotwin {
namespace {

constexpr std::size_t kOpenDatasets = 64;

[[noreturn]] void fail_hdf5(const std::string& call) {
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

hid_t dataspace(const Dimensions& shape) {
  if (shape.empty()) return H5Screate(H5S_SCALAR);
  return H5Screate_simple(static_cast<int>(shape.size()), Sizes(shape).data(), nullptr);
}

hid_t native_type(ElementType type) {
  if (type.kind == 'f') return type.size == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
  const std::array<hid_t, 8> integers{H5T_NATIVE_INT8,   H5T_NATIVE_INT16, H5T_NATIVE_INT32,
                                      H5T_NATIVE_INT64,  H5T_NATIVE_UINT8, H5T_NATIVE_UINT16,
                                      H5T_NATIVE_UINT32, H5T_NATIVE_UINT64};
  return integers.at(__builtin_ctzll(type.size) + (type.kind == 'u' ? 4 : 0));
}

Dimensions shape_of(const Local& space) {
  std::array<hsize_t, H5S_MAX_RANK> extent{};
  const int rank = check(H5Sget_simple_extent_dims(space.id(), extent.data(), nullptr), "H5Sget");
  return {extent.begin(), extent.begin() + rank};
}

// An open dataset with its dataspace, which is selected anew for each transfer.
struct Dataset {
  explicit Dataset(hid_t opened) : id(opened), space(H5Dget_space(id)), shape(shape_of(space)) {}

  hid_t id;
  Local space;
  Dimensions shape;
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
    for (; order_.size() > count; order_.pop_front()) {
      check(H5Dclose(datasets_.extract(order_.front()).mapped().id), "H5Dclose", order_.front());
    }
  }

 private:
  std::unordered_map<std::string, Dataset> datasets_;
  std::deque<std::string> order_;
};

class Hdf5File final : public ArrayFile {
 public:
  explicit Hdf5File(const OpenRequest& request)
      : is_parallel_(communicator_of(request.group) != MPI_COMM_SELF ||
                     !request.family.hints.empty()) {
    errno = 0;
    H5Pset_create_intermediate_group(with_parents_.id(), 1);
    const Local access(H5Pcreate(H5P_FILE_ACCESS));
    if (is_parallel_) configure_parallel(request, access.id());
#if H5_VERSION_GE(1, 12, 1)
    H5Pset_file_locking(access.id(), false, true);
#endif
    if (const Int alignment = request.family.alignment; alignment > 1) {
      // Small objects stay packed: aligning each would inflate the file many times over.
      H5Pset_alignment(access.id(), std::min(alignment, kPage), alignment);
    }
    const char* path = request.path.c_str();
    // An empty file is one that was created beforehand to fix its striping.
    if (request.mode != Mode::kRead &&
        request.group.broadcast(unseen::file_size(request.path).value_or(0)) == 0) {
      file_ = check(H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access.id()), "H5Fcreate");
    } else {
      const unsigned flags = request.mode == Mode::kRead ? H5F_ACC_RDONLY : H5F_ACC_RDWR;
      file_ = check(H5Fopen(path, flags, access.id()), "H5Fopen");
    }
  }

  void define(const Definition& definition) override {
    errno = 0;
    const std::string& name = definition.name;
    if (definition.attribute) {
      define_attribute(definition, *definition.attribute);
    } else if (definition.shape) {
      define_dataset(definition, *definition.shape);
    } else if (!exists(name)) {
      const hid_t group =
          H5Gcreate2(file_, name.c_str(), with_parents_.id(), H5P_DEFAULT, H5P_DEFAULT);
      check(H5Gclose(check(group, "H5Gcreate", name)), "H5Gclose", name);
    }
  }

  Dimensions shape(const Hyperslab& slab) override { return dataset(slab).shape; }

  void write(const Hyperslab& slab, const std::byte* data) override {
    transfer(slab, "H5Dwrite", [&](auto... arguments) { return H5Dwrite(arguments..., data); });
  }

  void read(const Hyperslab& slab, std::byte* data) override {
    transfer(slab, "H5Dread", [&](auto... arguments) { return H5Dread(arguments..., data); });
  }

  // The MPI-IO driver syncs to storage with every flush; the serial one never does.
  void sync(SyncLevel level) override {
    check(H5Fflush(file_, H5F_SCOPE_LOCAL), "H5Fflush");
    if (is_parallel_ || level == SyncLevel::kLibrary) return;
    void* descriptor = nullptr;
    check(H5Fget_vfd_handle(file_, H5P_DEFAULT, &descriptor), "H5Fget_vfd_handle");
    if (::fsync(*static_cast<int*>(descriptor)) != 0) fail_call("fsync");
  }

  void close() override {
    own_.shrink_to(0);
    shared_.shrink_to(0);
    check(H5Fclose(file_), "H5Fclose");
  }

 private:
  void configure_parallel(const OpenRequest& request, hid_t access) {
    const MpiHints hints(request.family);
    check(H5Pset_fapl_mpio(access, communicator_of(request.group), hints.info()),
          "H5Pset_fapl_mpio");
    H5Pset_dxpl_mpio(collective_transfer_.id(), H5FD_MPIO_COLLECTIVE);
    if (!request.family.collective_metadata) return;
    // Set for the whole file, collective metadata reads would hang a rank's own access.
    H5Pset_coll_metadata_write(access, true);
    H5Pset_all_coll_metadata_ops(collective_access_.id(), true);
  }

  // A group may have been made already, as the parent of something else.
  [[nodiscard]] bool exists(const std::string& name) const {
    return H5Oexists_by_name(file_, name.c_str(), H5P_DEFAULT) > 0;
  }

  void define_dataset(const Definition& definition, const Dimensions& shape) {
    const Local space(dataspace(shape));
    const Local creation(H5Pcreate(H5P_DATASET_CREATE));
    H5Pset_fill_time(creation.id(), H5D_FILL_TIME_NEVER);
    H5Pset_alloc_time(creation.id(), H5D_ALLOC_TIME_EARLY);
    if (definition.chunks.size() == shape.size() && !shape.empty() &&
        std::find(shape.begin(), shape.end(), 0) == shape.end()) {
      Dimensions chunks = definition.chunks;
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        chunks[axis] = std::min(chunks[axis], shape[axis]);
      }
      check(H5Pset_chunk(creation.id(), static_cast<int>(chunks.size()), Sizes(chunks).data()),
            "H5Pset_chunk", definition.name);
    }
    const hid_t id =
        H5Dcreate2(file_, definition.name.c_str(), native_type(definition.type), space.id(),
                   with_parents_.id(), creation.id(), collective_access_.id());
    shared_.add(definition.name, check(id, "H5Dcreate", definition.name));
  }

  void define_attribute(const Definition& definition, const std::string& attribute) const {
    const Local space(dataspace(definition.shape.value_or(Dimensions())));
    const hid_t type = native_type(definition.type);
    const char* owner = definition.name.c_str();
    // Programs rewrite attributes, such as the current time, with each dump.
    if (H5Aexists_by_name(file_, owner, attribute.c_str(), H5P_DEFAULT) > 0) {
      check(H5Adelete_by_name(file_, owner, attribute.c_str(), H5P_DEFAULT), "H5Adelete",
            attribute);
    }
    const hid_t id = check(H5Acreate_by_name(file_, owner, attribute.c_str(), type, space.id(),
                                             H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
                           "H5Acreate", attribute);
    const std::vector<Int> zeros(H5Sget_simple_extent_npoints(space.id()) + 1);
    check(H5Awrite(id, type, zeros.data()), "H5Awrite", attribute);
    check(H5Aclose(id), "H5Aclose", attribute);
  }

  // Only collective calls change `shared_`, so all ranks open and close its datasets alike.
  const Dataset& dataset(const Hyperslab& slab) {
    if (const Dataset* found = shared_.find(slab.name)) return *found;
    if (const Dataset* found = slab.collective ? nullptr : own_.find(slab.name)) return *found;
    const hid_t access = slab.collective ? collective_access_.id() : H5P_DEFAULT;
    const hid_t id = check(H5Dopen2(file_, slab.name.c_str(), access), "H5Dopen", slab.name);
    return (slab.collective ? shared_ : own_).add(slab.name, id);
  }

  template <typename Call>
  void transfer(const Hyperslab& slab, const char* name, Call call) {
    errno = 0;
    const auto& [id, in_file, shape] = dataset(slab);
    check_selection(slab, shape);
    // A memory space of the same shape spares HDF5 its slow element-by-element mapping.
    selected_ = slab.count;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) selected_[axis] *= slab.block[axis];
    if (!in_memory_ || selected_ != memory_shape_) {
      in_memory_.emplace(dataspace(selected_));
      memory_shape_ = selected_;
    }
    const Local& in_memory = *in_memory_;
    if (std::find(selected_.begin(), selected_.end(), 0) != selected_.end()) {
      H5Sselect_none(in_file.id());
      H5Sselect_none(in_memory.id());
    } else if (!shape.empty()) {
      check(H5Sselect_hyperslab(in_file.id(), H5S_SELECT_SET, Sizes(slab.start).data(),
                                Sizes(slab.stride).data(), Sizes(slab.count).data(),
                                Sizes(slab.block).data()),
            "selecting a hyperslab", slab.name);
    }
    const hid_t how = slab.collective ? collective_transfer_.id() : H5P_DEFAULT;
    check(call(id, native_type(slab.type), in_memory.id(), in_file.id(), how), name, slab.name);
  }

  bool is_parallel_;
  hid_t file_ = H5I_INVALID_HID;
  Local with_parents_{H5Pcreate(H5P_LINK_CREATE)};
  Local collective_transfer_{H5Pcreate(H5P_DATASET_XFER)};
  Local collective_access_{H5Pcreate(H5P_DATASET_ACCESS)};
  // Kept from the last transfer, since most have its shape.
  std::optional<Local> in_memory_;
  Dimensions memory_shape_;
  Dimensions selected_;
  DatasetCache shared_;
  DatasetCache own_;
};

std::string hdf5_version() {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  H5get_libversion(&major, &minor, &release);
  return std::to_string(major) + "." + std::to_string(minor) + "." + std::to_string(release);
}

void start_hdf5() {
  H5open();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

}  // namespace

Backend hdf5_backend() {
  return {"hdf5", nullptr, open_as<ArrayFile, Hdf5File>, hdf5_version, start_hdf5};
}

}  // namespace iotwin
