#include <hdf5.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "backends/hdf5_ids.h"
#include "backends/mpi_hints.h"
#include "backends/registry.h"
#include "parallel/mpi_job.h"
#include "support/unseen.h"

namespace iotwin {
namespace {

using namespace hdf5;

#if !H5_VERSION_GE(1, 12, 1)
// Parallel file systems may refuse locks, and older releases give them up only for this variable.
// It is set before main, while there is one thread and HDF5 has not read it.
[[maybe_unused]] const int kUnlocked = setenv("HDF5_USE_FILE_LOCKING", "FALSE", 0);
#endif

void set_chunk_cache(const Family& family, hid_t access) {
  std::size_t slots = 0;
  std::size_t bytes = 0;
  double preemption = 0;
  H5Pget_cache(access, nullptr, &slots, &bytes, &preemption);
  H5Pset_cache(access, 0, family.chunk_slots.value_or(slots), family.chunk_cache.value_or(bytes),
               preemption);
}

void set_filling(const Storing& storing, hid_t creation) {
  constexpr std::array kFills{H5D_FILL_TIME_NEVER, H5D_FILL_TIME_IFSET, H5D_FILL_TIME_ALLOC};
  constexpr std::array kAllocations{H5D_ALLOC_TIME_EARLY, H5D_ALLOC_TIME_LATE, H5D_ALLOC_TIME_INCR};
  H5Pset_fill_time(creation, kFills.at(static_cast<std::size_t>(storing.fill_time)));
  H5Pset_alloc_time(creation, kAllocations.at(static_cast<std::size_t>(storing.allocation)));
  if (storing.fill) H5Pset_fill_value(creation, H5T_NATIVE_INT64, &*storing.fill);
}

// A dataset that must stay empty can have no chunks, and so no filters.
void set_chunks(const Definition& definition, const Dimensions& limit, hid_t creation) {
  Dimensions chunks = definition.chunks;
  if (chunks.size() != limit.size() || limit.empty()) return;
  for (std::size_t axis = 0; axis < limit.size(); ++axis) {
    if (limit[axis] == 0) return;
    if (limit[axis] != kUnlimited) chunks[axis] = std::min(chunks[axis], limit[axis]);
  }
  check(H5Pset_chunk(creation, static_cast<int>(chunks.size()), Sizes(chunks).data()),
        "H5Pset_chunk", definition.name);
  const Storing& storing = definition.storing;
  if (storing.shuffle) check(H5Pset_shuffle(creation), "H5Pset_shuffle");
  if (storing.deflate) {
    // The filter is optional, so HDF5 would pass over it without a word.
    if (H5Zfilter_avail(H5Z_FILTER_DEFLATE) <= 0) throw Failure("this HDF5 was built without zlib");
    check(H5Pset_deflate(creation, *storing.deflate), "H5Pset_deflate");
  }
  if (storing.fletcher32) check(H5Pset_fletcher32(creation), "H5Pset_fletcher32");
}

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
    set_chunk_cache(request.family, access.id());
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

  bool extend(const std::string& name, const Dimensions& shape) override {
    errno = 0;
    const Dataset& found = dataset(name, is_parallel_);
    if (shape.size() != found.shape.size()) throw Failure("'" + name + "' has other dimensions");
    const bool shrinks =
        !std::equal(shape.begin(), shape.end(), found.shape.begin(), std::greater_equal<>());
    check(H5Dset_extent(found.id, Sizes(shape).data()), "H5Dset_extent", name);
    shared_.refresh(name);
    own_.refresh(name);
    return shrinks;
  }

  // With the parallel driver, closing is for all ranks to do together.
  void release(const std::string& name) override {
    errno = 0;
    if (is_parallel_) return;
    own_.remove(name);
    shared_.remove(name);
  }

  Dimensions limit(const Hyperslab& slab) override {
    return dataset(slab.name, slab.collective).limit;
  }

  std::vector<std::byte> fill(const Hyperslab& slab) override {
    const Local creation(H5Dget_create_plist(dataset(slab.name, slab.collective).id));
    const std::vector<std::byte> zeros(slab.type.size);
    std::vector<std::byte> value = zeros;
    H5Pget_fill_value(creation.id(), native_type(slab.type), value.data());
    if (value == zeros) value.clear();
    return value;
  }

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

  [[nodiscard]] bool syncs_when_flushed() const override { return is_parallel_; }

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
    const Local space(dataspace(shape, definition.limit));
    const Local creation(H5Pcreate(H5P_DATASET_CREATE));
    set_filling(definition.storing, creation.id());
    set_chunks(definition, definition.limit.empty() ? shape : definition.limit, creation.id());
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
  const Dataset& dataset(const std::string& name, bool together) {
    if (const Dataset* found = shared_.find(name)) return *found;
    if (const Dataset* found = together ? nullptr : own_.find(name)) return *found;
    const hid_t access = together ? collective_access_.id() : H5P_DEFAULT;
    const hid_t id = check(H5Dopen2(file_, name.c_str(), access), "H5Dopen", name);
    return (together ? shared_ : own_).add(name, id);
  }

  template <typename Call>
  void transfer(const Hyperslab& slab, const char* name, Call call) {
    errno = 0;
    const auto& [id, in_file, shape, limit] = dataset(slab.name, slab.collective);
    check_selection(slab, shape);
    // A memory space of the same shape spares HDF5 its slow element-by-element mapping.
    selected_ = slab.count;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) selected_[axis] *= slab.block[axis];
    if (slab.has_points) selected_.assign(1, point_count(slab));
    if (!in_memory_ || selected_ != memory_shape_) {
      in_memory_.emplace(dataspace(selected_));
      memory_shape_ = selected_;
    }
    const Local& in_memory = *in_memory_;
    if (std::find(selected_.begin(), selected_.end(), 0) != selected_.end()) {
      H5Sselect_none(in_file.id());
      H5Sselect_none(in_memory.id());
    } else if (slab.has_points) {
      check(H5Sselect_elements(in_file.id(), H5S_SELECT_SET, selected_[0],
                               reinterpret_cast<const hsize_t*>(slab.points.data())),
            "selecting points", slab.name);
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
