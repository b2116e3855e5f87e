#include "interpreter/publications.h"

#include <fcntl.h>
#include <unistd.h>

#include <charconv>
#include <filesystem>
#include <sstream>

#include "support/unseen.h"

namespace iotwin {
namespace {

constexpr const char* kFolder = "/.iotwin-published";
constexpr const char* kFailureMarker = "/.iotwin-failed";
constexpr Int kLongestPollPause = 100 * kMillisecond;
constexpr Int kAbsent = -1;

}  // namespace

std::string Publications::folder(const Family& family) const {
  return context_.settings.directory + kFolder + '/' + family.marker;
}

void Publications::announce_failure(const Settings& settings) {
  if (settings.directory.empty()) return;
  const unseen::File marker(settings.directory + kFailureMarker, O_WRONLY | O_CREAT);
}

void Publications::run(const step::Publish& step) {
  const Int index = context_.focus(step.file);
  Recorder& recorder = context_.recorder;
  if (step.together) {
    recorder.timed(Action::kBarrier, State::kMeeting,
                   [&] { context_.peers(step.file.team).barrier(); });
  }
  if (!context_.storage.is_real()) {
    const std::string path = context_.locate(step.file.family, index).path;
    context_.storage.note(JsonObject().text("operation", "publish").text("path", path));
    return;
  }
  if (step.together && context_.seat(step.file.team).member != 0) return;
  recorder.timed(Action::kMeta, State::kCalling, [&] {
    const std::string markers = folder(context_.plan.families[step.file.family]);
    const std::string marker = markers + '/' + std::to_string(index);
    if (unseen::File(marker, O_WRONLY | O_CREAT).is_open()) return;
    std::error_code made_by_another;
    std::filesystem::create_directories(markers, made_by_another);
    unseen::File(marker, O_WRONLY | O_CREAT).require_open();
  });
}

void Publications::withdraw(std::size_t family, Int index) {
  const Family& files = context_.plan.families[family];
  if (files.latest == kAbsent || !context_.storage.is_real()) return;
  ::unlink((folder(files) + '/' + std::to_string(index)).c_str());
}

Int Publications::look_up(const Family& family, std::optional<Int> index) const {
  if (!context_.storage.is_real()) {
    if (family.origin == Origin::kExternal) return index.value_or(0);
    return index.value_or(0) <= family.latest ? index.value_or(family.latest) : kAbsent;
  }
  if (index)
    return unseen::file_size(folder(family) + '/' + std::to_string(*index)) ? *index : kAbsent;
  Int latest = kAbsent;
  std::error_code nothing_published;
  for (const auto& entry : std::filesystem::directory_iterator(folder(family), nothing_published)) {
    const std::string name = entry.path().filename();
    Int found = kAbsent;
    std::from_chars(name.data(), name.data() + name.size(), found);
    latest = std::max(latest, found);
  }
  return latest;
}

Int Publications::poll(const Family& family, std::optional<Int> index, Int deadline) const {
  for (const BackOff back_off(kLongestPollPause);; back_off.pause()) {
    const bool has_producer_failed =
        family.origin == Origin::kExternal &&
        unseen::file_size(context_.settings.directory + kFailureMarker);
    if (const Int found = look_up(family, index); found != kAbsent) return found;
    if (has_producer_failed || back_off.waited() >= deadline || !context_.storage.is_real()) {
      std::ostringstream cause;
      cause.precision(3);
      cause << "waited " << static_cast<double>(back_off.waited()) / kSecond << " s for "
            << family.name << '[' << (index ? std::to_string(*index) : "latest") << "], but "
            << (has_producer_failed ? "another job of this run has failed"
                                    : "nobody published it by the deadline");
      throw Failure(cause.str());
    }
  }
}

std::optional<Int> Publications::await(const step::Await& step) {
  const Family& family = context_.plan.families[step.family];
  std::optional<Int> index;
  if (step.index) index = context_.value.at_least(0, *step.index, "a file's index");
  context_.focus(index ? static_cast<Int>(step.family) : -1, index.value_or(0));

  Int found = kAbsent;
  const bool decides =
      !step.together || context_.seat(step.team).member == 0 || !context_.storage.is_real();
  context_.recorder.timed(Action::kWait, decides ? State::kIdle : State::kMeeting, [&] {
    if (decides) {
      found = step.deadline ? poll(family, index, context_.value(*step.deadline))
                            : look_up(family, index);
    }
    if (step.together) found = context_.peers(step.team).broadcast_patiently(found);
  });
  Row& row = context_.recorder.row();
  if (!step.deadline) ++(found == kAbsent ? row.misses : row.hits);
  if (found == kAbsent) return std::nullopt;
  if (!context_.storage.is_real()) {
    const std::string path = context_.locate(step.family, found).path;
    context_.storage.note(JsonObject().text("operation", "wait").text("path", path));
  }
  return found;
}

}  // namespace iotwin
