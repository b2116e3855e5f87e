#include <fcntl.h>
#include <pnetcdf.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <unordered_map>

#include "backends/mpi_hints.h"
#include "backends/registry.h"
#include "parallel/mpi_job.h"
#include "support/unseen.h"

namespace iotwin {
namespace {

using Offsets = std::vector<MPI_Offset>;

// The header's spare room is a hole in the file. The least is for what another launch defines.
constexpr Int kLeastHeaderRoom = 4 * kPage;
constexpr Int kMostHeaderRoom = 256 * kMebibyte;
constexpr std::size_t kEmptyHeaderBytes = 48;

void check(int status, const char* call, const std::string& name = {}) {
  // HDF5, too, lets a value pass that does not fit the type to which it is converted.
  if (status == NC_NOERR || status == NC_ERANGE) return;
  const int error = errno;
  const std::string what = name.empty() ? call : call + (" of '" + name + "'");
  if (error == ENOSPC || error == EDQUOT || error == EFBIG || error == EROFS || error == EACCES) {
    fail_call(what, error);
  }
  throw Failure(what + " failed: " + ncmpi_strerror(status));
}

std::pair<nc_type, MPI_Datatype> types_of(ElementType type) {
  if (type.kind == 'f' && type.size == 4) return {NC_FLOAT, MPI_FLOAT};
  if (type.kind == 'f') return {NC_DOUBLE, MPI_DOUBLE};
  const std::array<std::pair<nc_type, MPI_Datatype>, 8> integers{
      {{NC_BYTE, MPI_SIGNED_CHAR},
       {NC_SHORT, MPI_SHORT},
       {NC_INT, MPI_INT},
       {NC_INT64, MPI_LONG_LONG_INT},
       {NC_UBYTE, MPI_UNSIGNED_CHAR},
       {NC_USHORT, MPI_UNSIGNED_SHORT},
       {NC_UINT, MPI_UNSIGNED},
       {NC_UINT64, MPI_UNSIGNED_LONG_LONG}}};
  return integers.at(__builtin_ctzll(type.size) + (type.kind == 'u' ? 4 : 0));
}

std::string escaped(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string result;
  for (const unsigned char letter : text) {
    if (std::isalnum(letter) != 0 || letter == '_' || letter == '-') {
      result += static_cast<char>(letter);
    } else {
      result += {'%', kDigits[letter / 16], kDigits[letter % 16]};
    }
  }
  return result;
}

// netCDF has no groups, so `/a/b` becomes `a.b`. Different objects keep different names.
std::string flattened(std::string_view path, const std::string& ending = {}) {
  std::string name;
  while (!path.empty()) {
    const std::string_view part = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(part.size() + 1, path.size()));
    if (!part.empty() && part != ".") name += (name.empty() ? "" : ".") + escaped(part);
  }
  name += ending;
  if (std::isalnum(static_cast<unsigned char>(name[0])) == 0) name.insert(0, "_");
  if (name.size() <= NC_MAX_NAME) return name;
  const std::string digest = "+" + std::to_string(hash_text(name));
  return name.substr(0, NC_MAX_NAME - digest.size()) + digest;
}

// A hyperslab with blocks or points, as the boxes that follow each other in memory.
class Boxes {
 public:
  explicit Boxes(const Hyperslab& slab)
      : slab_(slab), start_(slab.start.begin(), slab.start.end()) {
    for (std::size_t axis = 0; axis < start_.size(); ++axis) {
      count_.push_back(slab.count[axis] * slab.block[axis]);
      if (slab.count[axis] > 1 && slab.stride[axis] != slab.block[axis]) broken_axes_ = axis + 1;
    }
    if (slab.has_points) {
      add_points();
    } else if (slab_bytes(slab) > 0) {
      add_from(0);
    }
    for (std::size_t at = 0; at < values_.size(); at += 2 * start_.size()) {
      starts.push_back(&values_[at]);
      counts.push_back(&values_[at + start_.size()]);
    }
  }

  std::vector<MPI_Offset*> starts;
  std::vector<MPI_Offset*> counts;

 private:
  void add_points() {
    const auto axes = static_cast<Int>(start_.size());
    for (auto point = slab_.points.begin(); point != slab_.points.end(); point += axes) {
      values_.insert(values_.end(), point, point + axes);
      values_.insert(values_.end(), axes, 1);
    }
  }

  void add_from(std::size_t axis) {
    if (axis == broken_axes_) {
      values_.insert(values_.end(), start_.begin(), start_.end());
      values_.insert(values_.end(), count_.begin(), count_.end());
      return;
    }
    count_[axis] = axis + 1 == broken_axes_ ? slab_.block[axis] : 1;
    for (Int number = 0; number < slab_.count[axis]; ++number) {
      for (Int row = 0; row < slab_.block[axis]; row += count_[axis]) {
        start_[axis] = slab_.start[axis] + number * slab_.stride[axis] + row;
        add_from(axis + 1);
      }
    }
  }

  const Hyperslab& slab_;
  Offsets start_;
  Offsets count_;
  // Up to and including the last axis with gaps.
  std::size_t broken_axes_ = 0;
  Offsets values_;
};

// Changes of mode are collective, so a file that any rank accesses on its own rests in independent
// mode, and leaves it only for the length of a collective call.
class PnetcdfFile final : public ArrayFile {
 public:
  explicit PnetcdfFile(const OpenRequest& request)
      : resting_(request.family.has_independent_slabs ? Stage::kIndependent : Stage::kCollective),
        header_room_(std::min(request.family.definition_bytes, kMostHeaderRoom) +
                     kLeastHeaderRoom) {
    const MpiHints hints(request.family);
    MPI_Comm ranks = communicator_of(request.group);
    const char* path = request.path.c_str();
    const bool is_absent = request.mode != Mode::kRead && !exists_for_all(request);
    errno = 0;
    if (is_absent) {
      check(ncmpi_create(ranks, path, NC_64BIT_DATA, hints.info(), &file_), "ncmpi_create");
      stage_ = Stage::kDefining;
      return;
    }
    const int access = request.mode == Mode::kRead ? NC_NOWRITE : NC_WRITE;
    check(ncmpi_open(ranks, path, access, hints.info(), &file_), "ncmpi_open");
    ncmpi_inq_nvars(file_, &settled_variables_);
    enter(resting_);
  }

  void define(const Definition& definition) override {
    errno = 0;
    if (!definition.attribute && !definition.shape) return;
    enter(Stage::kDefining);
    const Dimensions shape = definition.shape.value_or(Dimensions());
    if (definition.attribute) {
      define_attribute(definition, *definition.attribute, shape);
    } else {
      define_variable(definition, shape);
    }
  }

  void end_definitions() override { enter(resting_); }

  Dimensions limit(const Hyperslab& slab) override { return variable(slab.name).shape; }

  void write(const Hyperslab& slab, const std::byte* data) override {
    transfer(slab, data, "ncmpi_put", slab.collective ? ncmpi_put_vars_all : ncmpi_put_vars,
             slab.collective ? ncmpi_put_varn_all : ncmpi_put_varn);
  }

  void read(const Hyperslab& slab, std::byte* data) override {
    transfer(slab, data, "ncmpi_get", slab.collective ? ncmpi_get_vars_all : ncmpi_get_vars,
             slab.collective ? ncmpi_get_varn_all : ncmpi_get_varn);
  }

  void sync(SyncLevel /*level*/) override {
    errno = 0;
    enter(resting_);
    check(ncmpi_sync(file_), "ncmpi_sync");
  }

  [[nodiscard]] bool syncs_when_flushed() const override { return true; }

  void close() override {
    errno = 0;
    check(ncmpi_close(file_), "ncmpi_close");
  }

 private:
  enum class Stage : std::uint8_t { kDefining, kCollective, kIndependent };

  struct Variable {
    int id = 0;
    Dimensions shape;
  };

  // An empty file was created beforehand to fix its striping. ncmpi_create would replace it, so it
  // gets the header of a file without variables instead.
  static bool exists_for_all(const OpenRequest& request) {
    int member = 0;
    MPI_Comm_rank(communicator_of(request.group), &member);
    const std::optional<Int> size = member == 0 ? unseen::file_size(request.path) : std::nullopt;
    if (size == 0) {
      std::string header = "CDF\5";
      header.resize(kEmptyHeaderBytes);
      const unseen::File file(request.path, O_WRONLY);
      file.require_open();
      file.write_at(0, header);
    }
    return request.group.broadcast(size ? 1 : 0) != 0;
  }

  void enter(Stage stage) {
    if (stage == stage_) return;
    if (stage_ == Stage::kDefining) write_header();
    if (stage_ == Stage::kIndependent) check(ncmpi_end_indep_data(file_), "ncmpi_end_indep_data");
    if (stage == Stage::kDefining) check(ncmpi_redef(file_), "ncmpi_redef");
    if (stage == Stage::kIndependent)
      check(ncmpi_begin_indep_data(file_), "ncmpi_begin_indep_data");
    stage_ = stage;
  }

  // A header that outgrows its room moves all data, so the first leaves room for all that follows.
  void write_header() {
    const bool is_first = settled_variables_ == 0;
    MPI_Offset before = 0;
    MPI_Offset after = 0;
    ncmpi_inq_header_extent(file_, &before);
    check(ncmpi__enddef(file_, is_first ? header_room_ : 0, 0, 0, 0), "ncmpi_enddef");
    ncmpi_inq_header_extent(file_, &after);
    if (!is_first && after > before) {
      throw Failure("the header outgrew its " + std::to_string(before) +
                    " bytes, so PnetCDF moved all data, which would falsify the times; give a "
                    "larger hint nc_header_align_size where the file is created");
    }
    ncmpi_inq_nvars(file_, &settled_variables_);
  }

  int dimension(Int length) const {
    const std::string name = "n" + std::to_string(length);
    int id = 0;
    if (ncmpi_inq_dimid(file_, name.c_str(), &id) != NC_NOERR) {
      check(ncmpi_def_dim(file_, name.c_str(), length, &id), "ncmpi_def_dim");
    }
    return id;
  }

  void define_variable(const Definition& definition, Dimensions shape) const {
    // Only a first dimension can be empty, as the unlimited one.
    if (std::find(shape.begin(), shape.end(), 0) != shape.end()) {
      std::replace(shape.begin(), shape.end(), 0, 1);
      shape[0] = NC_UNLIMITED;
    }
    std::vector<int> dimensions;
    dimensions.reserve(shape.size());
    for (const Int length : shape) dimensions.push_back(dimension(length));
    int id = 0;
    check(ncmpi_def_var(file_, flattened(definition.name).c_str(), types_of(definition.type).first,
                        static_cast<int>(shape.size()), dimensions.data(), &id),
          "ncmpi_def_var", definition.name);
  }

  // That of a group becomes a global one, named `group@attribute`.
  void define_attribute(const Definition& definition, const std::string& attribute,
                        const Dimensions& shape) const {
    int owner = NC_GLOBAL;
    const std::string path = flattened(definition.name);
    const bool is_own =
        path == flattened("/") || ncmpi_inq_varid(file_, path.c_str(), &owner) == NC_NOERR;
    const std::string name = is_own ? flattened("", escaped(attribute))
                                    : flattened(definition.name, "@" + escaped(attribute));
    Int length = 1;
    for (const Int extent : shape) length = checked_multiply(length, extent);
    const std::vector<Int> zeros(length + 1);
    check(ncmpi_put_att(file_, is_own ? owner : NC_GLOBAL, name.c_str(),
                        types_of(definition.type).first, length, zeros.data()),
          "ncmpi_put_att", attribute);
  }

  const Variable& variable(const std::string& name) {
    if (const auto found = variables_.find(name); found != variables_.end()) return found->second;
    Variable result;
    check(ncmpi_inq_varid(file_, flattened(name).c_str(), &result.id), "ncmpi_inq_varid", name);
    int axes = 0;
    ncmpi_inq_varndims(file_, result.id, &axes);
    std::vector<int> dimensions(axes);
    ncmpi_inq_vardimid(file_, result.id, dimensions.data());
    for (const int id : dimensions) {
      MPI_Offset length = 0;
      ncmpi_inq_dimlen(file_, id, &length);
      result.shape.push_back(length);
    }
    return variables_[name] = result;
  }

  template <typename Byte, typename Strided, typename Boxed>
  void transfer(const Hyperslab& slab, Byte* data, const char* call, Strided strided, Boxed boxed) {
    errno = 0;
    const auto& [id, shape] = variable(slab.name);
    check_selection(slab, shape);
    const Int elements = slab_bytes(slab) / slab.type.size;
    MPI_Datatype type = types_of(slab.type).second;
    enter(slab.collective ? Stage::kCollective : Stage::kIndependent);
    if (slab.has_blocks || slab.has_points) {
      const Boxes boxes(slab);
      check(boxed(file_, id, static_cast<int>(boxes.starts.size()), boxes.starts.data(),
                  boxes.counts.data(), data, elements, type),
            call, slab.name);
    } else {
      start_.assign(slab.start.begin(), slab.start.end());
      count_.assign(slab.count.begin(), slab.count.end());
      stride_.assign(slab.stride.begin(), slab.stride.end());
      if (elements == 0) start_ = count_ = Offsets(shape.size());
      check(strided(file_, id, start_.data(), count_.data(), stride_.data(), data, elements, type),
            call, slab.name);
    }
    if (resting_ == Stage::kIndependent) enter(resting_);
  }

  int file_ = -1;
  Stage stage_ = Stage::kCollective;
  Stage resting_;
  Int header_room_;
  // Those that have their place in the file.
  int settled_variables_ = 0;
  std::unordered_map<std::string, Variable> variables_;
  // Kept between calls, so that none allocates.
  Offsets start_;
  Offsets count_;
  Offsets stride_;
};

std::string pnetcdf_version() {
  const std::string text = ncmpi_inq_libvers();
  return text.substr(0, text.find(' '));
}

}  // namespace

Backend pnetcdf_backend() {
  return {"pnetcdf", nullptr, open_as<ArrayFile, PnetcdfFile>, pnetcdf_version};
}

}  // namespace iotwin
