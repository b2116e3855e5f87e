#include "interpreter/context.h"

#include <utility>

namespace iotwin {
namespace {

constexpr double kLongestPause = 1e18;

Seat find_seat(const Plan& plan, const Team& team, Int rank, Job& job) {
  Evaluator value(plan, rank);
  Seat seat;
  seat.group = value(team.group);
  Int first = rank;
  if (team.group.op == Op::kConst) {
    first = 0;
    seat.member = rank;
    seat.members = plan.ranks;
  } else if (team.group.op == Op::kSlot) {
    seat.members = 1;
  } else if (seat.group >= 0) {
    for (Int other = 0; other < plan.ranks; ++other) {
      value.slot(kRankSlot) = other;
      if (value(team.group) != seat.group) continue;
      first = std::min(first, other);
      seat.member += other < rank ? 1 : 0;
      ++seat.members;
    }
  }
  seat.peers = team.communicates ? job.split(seat.group >= 0 && seat.members > 1 ? first : -1)
                                 : std::make_unique<Group>();
  return seat;
}

}  // namespace

Context::Context(const Plan& plan, Int rank, Settings settings, Job& job, Storage& storage,
                 Recorder& recorder)
    : plan(plan),
      rank(rank),
      settings(std::move(settings)),
      storage(storage),
      recorder(recorder),
      value(plan, rank) {
  for (const Team& team : plan.teams) seats_.push_back(find_seat(plan, team, rank, job));
}

Context::Context(const Context& main, Recorder& recorder)
    : plan(main.plan),
      rank(main.rank),
      settings(main.settings),
      storage(main.storage),
      recorder(recorder),
      value(plan, rank) {
  for (const Seat& seat : main.seats_) {
    seats_.push_back({seat.group, seat.member, seat.members, std::make_unique<Group>()});
  }
}

void locate_file(const Plan& plan, const Settings& settings, Evaluator& value, std::size_t family,
                 Int index, Location& location) {
  const Family& files = plan.families[family];
  value.slot(kIndexSlot) = index;
  location.path.clear();
  if (files.origin != Origin::kScanned) {
    const auto root =
        files.root.empty() ? settings.roots.end() : settings.roots.find(value.render(files.root));
    if (root != settings.roots.end()) {
      location.path += root->second;
    } else if (!settings.is_inside) {
      location.path += settings.directory;
    }
    if (!location.path.empty()) location.path += '/';
  }
  const std::size_t root_length = location.path.size();
  value.append(files.path, location.path);
  const Bits name = hash_text(std::string_view(location.path).substr(root_length));
  location.content = {mix(name ^ plan.seed), files.noise};
}

const Location& Context::locate(std::size_t family, Int index) {
  locate_file(plan, settings, value, family, index, located_);
  return located_;
}

Int Context::focus(const FileRef& file) {
  const Int index = value.at_least(0, file.index, "a file's index");
  focus(static_cast<Int>(file.family), index);
  return index;
}

void Context::focus(Int family, Int index) {
  recorder.activity().family.set(family);
  recorder.activity().index.set(index);
}

Int Context::count_as_compute(Int start) {
  const double allowed = static_cast<double>(plan.startup) * settings.time_scale;
  return overslept_ = static_cast<Int>(std::min(allowed, static_cast<double>(start)));
}

void Context::pause(Int duration) {
  const double scaled =
      std::min(static_cast<double>(duration) * settings.time_scale, kLongestPause);
  const Int due = static_cast<Int>(scaled) - overslept_;
  if (due <= 0) {
    overslept_ = -due;
    return;
  }
  const Int began = now();
  sleep_for(due);
  overslept_ = now() - began - due;
}

}  // namespace iotwin
