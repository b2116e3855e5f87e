#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "plan/table.h"

// A Plan in memory. src/iotwin/plan/program.py writes, and explains, the same fields.
namespace iotwin {

constexpr std::size_t kRankSlot = 0;
constexpr std::size_t kIndexSlot = 1;

enum class Op : std::uint8_t {
  kConst,
  kSlot,
  kAt,
  kBefore,
  kPerm,
  kIf,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kModulo,
  kEqual,
  kUnequal,
  kLess,
  kAtMost,
  kGreater,
  kAtLeast,
  kMin,
  kMax
};

struct Term {
  Op op = Op::kConst;
  // The constant, or the number of the slot or table, or a permutation's seed.
  Int value = 0;
  std::vector<Term> args;
};
using MaybeTerm = std::optional<Term>;

struct NameList {
  std::string text;
  std::vector<std::size_t> starts;
};

struct TemplatePart {
  std::string text;
  MaybeTerm number;
  std::size_t width = 0;
  std::optional<std::size_t> names;
};
using Template = std::vector<TemplatePart>;

enum class Origin : std::uint8_t { kCreated, kPrepared, kScanned, kExternal, kDirectory };
enum class Mode : std::uint8_t { kRead, kWrite, kUpdate };
enum class Order : std::uint8_t { kSequential, kBackward, kShuffled, kMixed };
enum class SyncLevel : std::uint8_t { kLibrary, kData, kStorage };
enum class MetaCall : std::uint8_t {
  kStat,
  kMkdir,
  kRmdir,
  kUnlink,
  kEvict,
  kRename,
  kLink,
  kLookup,
  kList,
  kTouch,
  kMkdirWithParents,
  kSyncFileSystem
};
enum class Flag : std::uint8_t {
  kAppend,
  kTruncate,
  kExclusive,
  kSync,
  kDataSync,
  kExisting,
  kSequential,
  kRandom
};

// The words of the Plan and of listings, in the order of the enumerations.
inline constexpr std::array kMetaCallNames{"stat", "mkdir",  "rmdir", "unlink", "evict",  "rename",
                                           "link", "lookup", "list",  "touch",  "mkdirs", "syncfs"};
inline constexpr std::array kFlagNames{"append",    "truncate", "exclusive",  "sync",
                                       "data_sync", "existing", "sequential", "random"};

struct OpenOptions {
  // None if the step gives no list, not even an empty one.
  std::optional<std::vector<Flag>> flags;
  // Of a stream.
  std::optional<Int> buffer;
};

inline bool has(const OpenOptions& options, Flag flag) {
  return options.flags && std::count(options.flags->begin(), options.flags->end(), flag) > 0;
}

struct ElementType {
  // 'i', 'u' or 'f'.
  char kind = 'f';
  Int size = 8;
};

enum class FillTime : std::uint8_t { kNever, kIfSet, kAllocation };
enum class Allocation : std::uint8_t { kEarly, kLate, kIncremental };

// How a dataset's elements are stored.
struct Storing {
  std::optional<std::size_t> deflate;
  bool shuffle = false;
  bool fletcher32 = false;
  std::optional<Int> fill;
  FillTime fill_time = FillTime::kNever;
  Allocation allocation = Allocation::kEarly;
};

// In a dataset's limit.
constexpr Int kUnlimited = -1;
// Noise is the part of the data that no compression removes, in millionths.
constexpr Int kAllNoise = 1'000'000;
using Noise = std::optional<std::uint32_t>;

struct Team {
  std::string name;
  Term group;
  bool communicates = false;
};

// What src/iotwin/workload/backends.py declares of a back end, as far as the interpreter asks.
struct Api {
  std::string name;
  // The number under which its calls are recorded.
  std::size_t layer = 0;
  Int largest_call = 1;
  bool has_arrays = false;
  bool is_collective = false;
  bool has_buffers = false;
  bool is_stream = false;
};

struct Family {
  std::string name;
  Api api;
  Origin origin = Origin::kCreated;
  Template path;
  Template root;
  Int space = 0;
  std::string marker;
  bool direct = false;
  Int depth = 1;
  std::vector<std::pair<std::string, std::string>> hints;
  Int alignment = 0;
  bool collective_metadata = false;
  std::optional<std::size_t> chunk_cache;
  std::optional<std::size_t> chunk_slots;
  Noise noise;
  std::optional<std::size_t> known_indices;
  std::optional<std::size_t> known_sizes;
  Int latest = -1;
  bool has_holes = false;
  bool is_unlinked = false;
  bool has_independent_slabs = false;
  Int definition_bytes = 0;
};

struct Queue {
  std::string name;
  Int capacity = 1;
};

struct Node;
using Body = std::vector<Node>;

struct FileRef {
  std::size_t family = 0;
  Term index;
  std::size_t team = 0;
};

namespace step {

struct By {
  Body body;
  std::size_t team;
  std::size_t slot;
};

struct Let {
  std::size_t slot;
  Term value;
};

struct If {
  Body body;
  Term condition;
};

struct Phase {
  Body body;
  std::size_t phase;
  MaybeTerm instance;
};

struct Turns {
  Body body;
  std::size_t team;
};

struct For {
  Body body;
  std::size_t slot;
  Term count;
  std::size_t team;
  MaybeTerm deadline;
  bool catch_up;
  std::optional<std::size_t> reached;
  bool together;
};

struct Await {
  Body body;
  std::size_t family;
  MaybeTerm index;
  std::size_t slot;
  MaybeTerm deadline;
  std::size_t team;
  bool together;
};

struct Open {
  FileRef file;
  Mode mode;
  std::optional<std::vector<Flag>> flags;
  MaybeTerm buffer;
};

struct Close {
  FileRef file;
};

struct Publish {
  FileRef file;
  bool together;
};

struct Sync {
  FileRef file;
  SyncLevel level;
};

struct Seek {
  FileRef file;
  Term offset;
};

struct Complete {
  FileRef file;
};

struct Truncate {
  FileRef file;
  Term size;
};

struct Meta {
  FileRef file;
  MetaCall call;
  std::optional<FileRef> to;
};

struct Transfer {
  FileRef file;
  bool writing;
  std::vector<std::pair<Term, Term>> sizes;
  MaybeTerm rest_in;
  MaybeTerm start;
  MaybeTerm stride;
  MaybeTerm block;
  MaybeTerm skip;
  MaybeTerm wrap;
  Order order;
  bool collective;
  MaybeTerm seeks;
  MaybeTerm syncs;
  MaybeTerm pause;
  MaybeTerm gather;
  bool padded;
  bool may_be_short;
  bool nonblocking;
  // Slot and count of the loops whose transfers all go into one call.
  std::optional<std::vector<std::pair<std::size_t, Term>>> loops;
};

struct Define {
  FileRef file;
  Template name;
  std::optional<Template> attribute;
  ElementType type;
  std::optional<std::vector<Term>> shape;
  std::vector<Term> chunks;
  std::vector<Term> limit;
  Storing storing;
};

struct Extend {
  FileRef file;
  Template name;
  std::vector<Term> shape;
};

struct Slab {
  FileRef file;
  bool writing;
  Template name;
  ElementType type;
  std::vector<Term> start;
  std::vector<Term> count;
  std::vector<Term> stride;
  std::vector<Term> block;
  bool collective;
  MaybeTerm points;
  MaybeTerm at;
  bool is_shuffled;
  MaybeTerm release;
  Noise noise;
};

struct Compute {
  Term duration;
};

struct Barrier {
  std::size_t team;
};

struct Spawn {
  Body body;
  std::size_t name;
  Term workers;
  // The families whose open files the thread takes over from its spawner.
  std::vector<std::size_t> borrowed;
  Int largest_read;
  Int largest_write;
};

struct Join {
  std::size_t name;
};

struct Put {
  std::size_t queue;
};

struct Take {
  std::size_t queue;
};

}  // namespace step

using Step =
    std::variant<step::By, step::Let, step::If, step::Phase, step::Turns, step::For, step::Await,
                 step::Open, step::Close, step::Publish, step::Sync, step::Seek, step::Truncate,
                 step::Complete, step::Meta, step::Transfer, step::Define, step::Extend, step::Slab,
                 step::Compute, step::Barrier, step::Spawn, step::Join, step::Put, step::Take>;

struct Node {
  std::size_t site;
  Step step;
  // It does nothing but define, and choose what to define.
  bool only_defines = false;
};

struct MemoryToHold {
  Int bytes = 0;
  Int percent = 0;
  bool per_rank = false;
};

struct Plan {
  Int ranks = 0;
  Bits seed = 0;
  bool verify = false;
  MemoryToHold hold_memory;
  Int startup = 0;
  std::size_t slots = 0;
  std::vector<std::string> phases;
  std::vector<std::string> places;
  std::vector<Table> tables;
  std::vector<NameList> names;
  std::vector<Team> teams;
  std::vector<Family> families;
  std::vector<std::string> threads;
  std::vector<Queue> queues;
  // Tables by rank.
  std::optional<std::size_t> node_of;
  std::size_t largest_read = 0;
  std::size_t largest_write = 0;
  Body body;
};

Plan read_plan(std::string_view bytes);

}  // namespace iotwin
