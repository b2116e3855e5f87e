#include "plan/plan.h"

#include <algorithm>
#include <initializer_list>

#include "plan/document.h"

namespace iotwin {
namespace {

constexpr std::size_t kMaxSlots = std::size_t{1} << 24U;
constexpr std::size_t kMaxLayers = 64;
constexpr Int kMaxRanks = Int{1} << 24;

// `names` follows the order of the enumeration.
template <typename Enum, typename Names = std::initializer_list<std::string_view>>
Enum named(const Document& node, const Names& names) {
  const auto* found = std::find(names.begin(), names.end(), node.text());
  if (found == names.end()) fail_damaged_plan("unknown word '" + std::string(node.text()) + "'");
  return static_cast<Enum>(found - names.begin());
}

template <typename Read>
auto each(const Document& node, Read read) {
  std::vector<decltype(read(node))> items;
  items.reserve(node.list().size());
  for (const Document& item : node.list()) items.push_back(read(item));
  return items;
}

std::string text(const Document& node) { return std::string(node.text()); }

std::optional<std::size_t> maybe_choice(const Document& node, std::size_t count) {
  if (node.is_null()) return std::nullopt;
  return node.choice(count);
}

const std::vector<Document>& tuple(const Document& node, std::size_t size) {
  if (node.list().size() != size) fail_damaged_plan("a list has the wrong length");
  return node.list();
}

ElementType element_type(const Document& node) {
  const int number = named<int>(
      node, {"i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "", "", "f32", "f64"});
  if (node.text().empty()) fail_damaged_plan("an element type is missing");
  return {node.text()[0], Int{1} << (number % 4)};
}

Storing storing(const Document& node) {
  constexpr std::size_t kDeflateLevels = 10;
  return {maybe_choice(node["deflate"], kDeflateLevels),
          node["shuffle"].flag(),
          node["fletcher32"].flag(),
          node["fill"].is_null() ? std::optional<Int>() : node["fill"].integer(),
          named<FillTime>(node["fill_time"], {"never", "if_set", "allocation"}),
          named<Allocation>(node["allocate"], {"early", "late", "incremental"})};
}

Noise noise(const Document& node) { return maybe_choice(node["noise"], kAllNoise + 1); }

NameList name_list(const Document& node) {
  NameList names{text(node), {}};
  for (std::size_t start = 0, end = 0; (end = names.text.find('\0', start)) != std::string::npos;
       start = end + 1) {
    names.starts.push_back(start);
  }
  return names;
}

Api api(const Document& family) {
  const std::vector<std::string> abilities = each(family["abilities"], text);
  const auto can = [&](const char* ability) {
    return std::find(abilities.begin(), abilities.end(), ability) != abilities.end();
  };
  Api result;
  result.name = text(family["api"]);
  result.layer = family["layer"].choice(kMaxLayers);
  result.largest_call = family["call_limit"].integer();
  if (result.largest_call < 1) fail_damaged_plan("a call can move nothing");
  result.has_arrays = can("arrays");
  result.is_collective = can("collective");
  result.has_buffers = can("buffers");
  result.is_stream = can("stream");
  return result;
}

bool only_defines(const Step& step) {
  const auto all = [](const Body& body) {
    return std::all_of(body.begin(), body.end(),
                       [](const Node& node) { return node.only_defines; });
  };
  if (const auto* loop = std::get_if<step::For>(&step)) return !loop->deadline && all(loop->body);
  if (const auto* branch = std::get_if<step::If>(&step)) return all(branch->body);
  if (const auto* by = std::get_if<step::By>(&step)) return all(by->body);
  return std::holds_alternative<step::Define>(step) || std::holds_alternative<step::Let>(step);
}

class Reader {
 public:
  Plan read(const Document& root) {
    plan_.ranks = root["ranks"].integer();
    plan_.seed = root["seed"].integer();
    plan_.verify = root["verify"].flag();
    const Document& held = root["hold_memory"];
    plan_.hold_memory = {static_cast<Int>(held["bytes"].choice(UINT64_MAX / 2 + 1)),
                         static_cast<Int>(held["percent"].choice(101)), held["per_rank"].flag()};
    plan_.startup = static_cast<Int>(root["startup"].choice(UINT64_MAX / 2 + 1));
    plan_.slots = root["slots"].choice(kMaxSlots);
    if (plan_.ranks < 1 || plan_.ranks > kMaxRanks || plan_.slots <= kIndexSlot) {
      fail_damaged_plan("impossible numbers of ranks or slots");
    }
    plan_.phases = each(root["phases"], text);
    plan_.places = each(root["places"], text);
    plan_.names = each(root["names"], name_list);
    plan_.tables = each(root["tables"], [](const Document& node) {
      const auto& parts = tuple(node, 3);
      return Table(text(parts[0]), parts[1].array(), parts[2].array());
    });
    plan_.teams = each(root["teams"], [&](const Document& node) { return team(node); });
    plan_.families = each(root["families"], [&](const Document& node) { return family(node); });
    plan_.threads = each(root["threads"], text);
    plan_.queues = each(root["queues"], [](const Document& node) {
      return Queue{text(tuple(node, 2)[0]), node.list()[1].integer()};
    });
    plan_.node_of = maybe_choice(root["node_of"], plan_.tables.size());
    plan_.largest_read = root["largest_read"].choice(plan_.tables.size());
    plan_.largest_write = root["largest_write"].choice(plan_.tables.size());
    plan_.body = body(root);
    root.require_all_read();
    return std::move(plan_);
  }

 private:
  [[nodiscard]] Term term(const Document& node) const {
    const auto& parts = node.list();
    if (parts.size() < 2) fail_damaged_plan("an expression is empty");
    const Op op = named<Op>(parts[0], {"const", "slot", "at", "before", "perm", "if", "+", "-", "*",
                                       "//", "%", "==", "!=", "<", "<=", ">", ">=", "min", "max"});
    std::size_t arity = op == Op::kPerm || op == Op::kIf ? 3 : 2;
    Term result{op, parts[1].integer(), {}};
    if (op == Op::kConst || op == Op::kSlot) arity = 0;
    if (op == Op::kSlot) result.value = static_cast<Int>(slot(parts[1]));
    if (op == Op::kAt || op == Op::kBefore) {
      arity = 1;
      result.value = static_cast<Int>(parts[1].choice(plan_.tables.size()));
    }
    for (std::size_t at = 2; at < tuple(node, 2 + arity).size(); ++at) {
      result.args.push_back(term(parts[at]));
    }
    return result;
  }

  [[nodiscard]] MaybeTerm maybe(const Document& node) const {
    return node.is_null() ? MaybeTerm() : term(node);
  }

  [[nodiscard]] std::vector<Term> terms(const Document& node) const {
    if (node.is_null()) return {};
    return each(node, [&](const Document& item) { return term(item); });
  }

  [[nodiscard]] std::size_t slot(const Document& node, std::size_t length = 1) const {
    return node.choice(plan_.slots + 1 - length);
  }

  [[nodiscard]] Template text_template(const Document& node) const {
    return each(node, [&](const Document& part) {
      TemplatePart result{text(part["text"]), maybe(part["number"]), part["width"].choice(100),
                          maybe_choice(part["names"], plan_.names.size())};
      part.require_all_read();
      return result;
    });
  }

  [[nodiscard]] Team team(const Document& node) const {
    Team result{text(node["name"]), term(node["group"]), node["communicates"].flag()};
    node.require_all_read();
    return result;
  }

  [[nodiscard]] Family family(const Document& node) const {
    Family result;
    result.name = text(node["name"]);
    result.api = api(node);
    result.origin =
        named<Origin>(node["origin"], {"created", "prepared", "scanned", "external", "directory"});
    result.path = text_template(node["path"]);
    result.root = text_template(node["root"]);
    result.space = node["space"].integer();
    result.marker = text(node["marker"]);
    result.direct = node["direct"].flag();
    result.depth = node["depth"].integer();
    const auto& hints = node["hints"].entries();
    for (std::size_t at = 0; at < hints.size(); at += 2) {
      result.hints.emplace_back(text(hints[at]), text(hints[at + 1]));
    }
    result.alignment = node["alignment"].integer();
    result.collective_metadata = node["collective_metadata"].flag();
    result.chunk_cache = maybe_choice(node["chunk_cache"], INT64_MAX);
    result.chunk_slots = maybe_choice(node["chunk_slots"], INT64_MAX);
    result.noise = noise(node);
    result.known_indices = maybe_choice(node["known_indices"], plan_.tables.size());
    result.known_sizes = maybe_choice(node["known_sizes"], plan_.tables.size());
    result.latest = node["latest"].integer();
    result.has_holes = node["has_holes"].flag();
    result.is_unlinked = node["is_unlinked"].flag();
    result.has_independent_slabs = node["has_independent_slabs"].flag();
    result.definition_bytes = node["definition_bytes"].integer();
    node.require_all_read();
    return result;
  }

  [[nodiscard]] Body body(const Document& parent) const {
    return each(parent["body"], [&](const Document& node) {
      Node result{node["site"].choice(plan_.places.size()), any_step(node)};
      result.only_defines = only_defines(result.step);
      node.require_all_read();
      return result;
    });
  }

  [[nodiscard]] std::size_t team_of(const Document& node) const {
    return node["team"].choice(plan_.teams.size());
  }

  [[nodiscard]] std::size_t family_of(const Document& node) const {
    return node.choice(plan_.families.size());
  }

  [[nodiscard]] Step any_step(const Document& node) const {
    const std::string_view kind = node["kind"].text();
    if (kind == "by") return step::By{body(node), team_of(node), slot(node["slot"], 3)};
    if (kind == "let") return step::Let{slot(node["slot"]), term(node["value"])};
    if (kind == "if") return step::If{body(node), term(node["condition"])};
    if (kind == "turns") return step::Turns{body(node), team_of(node)};
    if (kind == "compute") return step::Compute{term(node["duration"])};
    if (kind == "barrier") return step::Barrier{team_of(node)};
    if (kind == "spawn") return spawn(node);
    if (kind == "join") return step::Join{node["name"].choice(plan_.threads.size())};
    if (kind == "put") return step::Put{node["queue"].choice(plan_.queues.size())};
    if (kind == "take") return step::Take{node["queue"].choice(plan_.queues.size())};
    if (kind == "phase") {
      return step::Phase{body(node), node["phase"].choice(plan_.phases.size()),
                         maybe(node["instance"])};
    }
    if (kind == "for") {
      return step::For{body(node),
                       slot(node["slot"]),
                       term(node["count"]),
                       team_of(node),
                       maybe(node["deadline"]),
                       node["catch_up"].flag(),
                       maybe_choice(node["reached"], plan_.slots),
                       node["together"].flag()};
    }
    if (kind == "await") {
      return step::Await{body(node),
                         family_of(node["family"]),
                         maybe(node["index"]),
                         slot(node["slot"]),
                         maybe(node["deadline"]),
                         team_of(node),
                         node["together"].flag()};
    }
    return file_step(kind, node, {family_of(node["family"]), term(node["index"]), team_of(node)});
  }

  [[nodiscard]] Step spawn(const Document& node) const {
    return step::Spawn{body(node),
                       node["name"].choice(plan_.threads.size()),
                       term(node["workers"]),
                       each(node["borrowed"], [&](const Document& one) { return family_of(one); }),
                       node["largest_read"].integer(),
                       node["largest_write"].integer()};
  }

  [[nodiscard]] Step file_step(std::string_view kind, const Document& node,
                               const FileRef& file) const {
    if (kind == "open") return open(node, file);
    if (kind == "complete") return step::Complete{file};
    if (kind == "truncate") return step::Truncate{file, term(node["size"])};
    if (kind == "close") return step::Close{file};
    if (kind == "publish") return step::Publish{file, node["together"].flag()};
    if (kind == "seek") return step::Seek{file, term(node["offset"])};
    if (kind == "sync") {
      return step::Sync{file, named<SyncLevel>(node["level"], {"library", "data", "storage"})};
    }
    if (kind == "meta") return meta(node, file);
    if (kind == "transfer") return transfer(node, file);
    if (kind == "define") return define(node, file);
    if (kind == "extend") {
      return step::Extend{file, text_template(node["name"]), terms(node["shape"])};
    }
    if (kind == "slab") return slab(node, file);
    fail_damaged_plan("unknown step '" + std::string(kind) + "'");
  }

  [[nodiscard]] Step open(const Document& node, const FileRef& file) const {
    step::Open result{file, named<Mode>(node["mode"], {"read", "write", "update"}), std::nullopt,
                      maybe(node["buffer"])};
    if (!node["flags"].is_null()) {
      result.flags =
          each(node["flags"], [](const Document& flag) { return named<Flag>(flag, kFlagNames); });
    }
    return result;
  }

  [[nodiscard]] Step meta(const Document& node, const FileRef& file) const {
    step::Meta result{file, named<MetaCall>(node["call"], kMetaCallNames), std::nullopt};
    const Document& family = node["to_family"];
    const Document& index = node["to_index"];
    if (!family.is_null()) result.to = {family_of(family), term(index), file.team};
    return result;
  }

  [[nodiscard]] Step transfer(const Document& node, const FileRef& file) const {
    const auto run = [&](const Document& pair) {
      return std::pair(term(tuple(pair, 2)[0]), term(pair.list()[1]));
    };
    decltype(step::Transfer::loops) loops;
    if (!node["loops"].is_null()) {
      loops = each(node["loops"], [&](const Document& pair) {
        return std::pair(slot(tuple(pair, 2)[0]), term(pair.list()[1]));
      });
    }
    return step::Transfer{
        file,
        node["writing"].flag(),
        each(node["sizes"], run),
        maybe(node["rest_in"]),
        maybe(node["start"]),
        maybe(node["stride"]),
        maybe(node["block"]),
        maybe(node["skip"]),
        maybe(node["wrap"]),
        named<Order>(node["order"], {"sequential", "backward", "shuffled", "mixed"}),
        node["collective"].flag(),
        maybe(node["seeks"]),
        maybe(node["syncs"]),
        maybe(node["pause"]),
        maybe(node["gather"]),
        node["padded"].flag(),
        node["may_be_short"].flag(),
        node["nonblocking"].flag(),
        loops};
  }

  [[nodiscard]] Step define(const Document& node, const FileRef& file) const {
    step::Define result{
        file,         text_template(node["name"]), std::nullopt,         element_type(node["type"]),
        std::nullopt, terms(node["chunks"]),       terms(node["limit"]), storing(node)};
    if (!node["attribute"].is_null()) result.attribute = text_template(node["attribute"]);
    if (!node["shape"].is_null()) result.shape = terms(node["shape"]);
    return result;
  }

  [[nodiscard]] Step slab(const Document& node, const FileRef& file) const {
    for (const char* key : {"start", "stride", "block"})
      tuple(node[key], node["count"].list().size());
    return step::Slab{file,
                      node["writing"].flag(),
                      text_template(node["name"]),
                      element_type(node["type"]),
                      terms(node["start"]),
                      terms(node["count"]),
                      terms(node["stride"]),
                      terms(node["block"]),
                      node["collective"].flag(),
                      maybe(node["points"]),
                      maybe(node["at"]),
                      node["is_shuffled"].flag(),
                      maybe(node["release"]),
                      noise(node)};
  }

  Plan plan_;
};

}  // namespace

Plan read_plan(std::string_view bytes) { return Reader().read(Document::parse(bytes)); }

}  // namespace iotwin
