#include "interpreter/arrays.h"

#include <algorithm>
#include <limits>

namespace iotwin {
namespace {

Bits place_of(const Hyperslab& slab) {
  Bits place = hash_text(slab.name);
  for (const Int start : slab.start) place = mix(place ^ static_cast<Bits>(start));
  return place;
}

// Only the library knows where elements lie, so each dataset gets made-up offsets, one to a row.
Span span_of(const Hyperslab& slab) {
  const auto base = static_cast<Int>(hash_text(slab.name) >> 2U);
  const Bits shape = (slab.has_points ? mix(now()) : place_of(slab)) | 1U;
  if (slab.start.empty()) return {base, base + 1, shape};
  return {base + slab.start[0], base + slab_end(slab, 0), shape};
}

}  // namespace

void Arrays::evaluate(Int least, const std::vector<Term>& terms, Dimensions& values) const {
  values.resize(terms.size());
  for (std::size_t axis = 0; axis < terms.size(); ++axis) {
    values[axis] = context_.value.at_least(least, terms[axis], "a dimension");
  }
}

const Hyperslab& Arrays::select(const step::Slab& step) {
  slab_.name.clear();
  context_.value.append(step.name, slab_.name);
  slab_.type = step.type;
  evaluate(0, step.start, slab_.start);
  evaluate(0, step.count, slab_.count);
  evaluate(1, step.stride, slab_.stride);
  evaluate(0, step.block, slab_.block);
  slab_.collective = step.collective;
  slab_.has_blocks = std::any_of(step.block.begin(), step.block.end(), [](const Term& block) {
    return block.op != Op::kConst || block.value != 1;
  });
  slab_.noise = step.noise;
  slab_.has_points = false;
  if (step.points) choose_points(step, context_.value.at_least(0, *step.points, "'points'"));
  return slab_;
}

// Points are chosen by their numbers among the elements of the hyperslab.
void Arrays::choose_points(const step::Slab& step, Int count) {
  const Int elements = slab_bytes(slab_) / slab_.type.size;
  if (count > 0 && elements == 0) throw Failure("there are no elements to take 'points' from");
  const Permutation shuffle(elements, data_.next_key(), context_.plan.seed);
  chosen_.resize(count);
  for (Int point = 0; point < count; ++point) {
    context_.value.slot(kIndexSlot) = point;
    chosen_[point] = step.at ? context_.value(*step.at) : shuffle(point % elements);
    if (chosen_[point] < 0 || chosen_[point] >= elements) {
      throw Failure("'at' is " + std::to_string(chosen_[point]) + ", but the hyperslab has " +
                    std::to_string(elements) + " elements");
    }
  }
  if (!step.at && !step.is_shuffled) std::sort(chosen_.begin(), chosen_.end());

  const std::size_t axes = slab_.count.size();
  slab_.has_points = true;
  slab_.points.resize(chosen_.size() * axes);
  for (std::size_t point = 0; point < chosen_.size(); ++point) {
    Int rest = chosen_[point];
    for (std::size_t axis = axes; axis-- > 0;) {
      const Int block = slab_.block[axis];
      const Int along = rest % (slab_.count[axis] * block);
      rest /= slab_.count[axis] * block;
      slab_.points[point * axes + axis] =
          slab_.start[axis] + along / block * slab_.stride[axis] + along % block;
    }
  }
}

void Arrays::run(const step::Define& step) {
  OpenFile& opened = files_.find(step.file);
  ArrayFile& file = files_.arrays_of(opened);
  if (std::find(defining_.begin(), defining_.end(), &opened) == defining_.end()) {
    defining_.push_back(&opened);
  }
  Definition definition{context_.value.render(step.name),
                        std::nullopt,
                        step.type,
                        std::nullopt,
                        {},
                        {},
                        step.storing};
  evaluate(1, step.chunks, definition.chunks);
  evaluate(kUnlimited, step.limit, definition.limit);
  if (step.attribute) definition.attribute = context_.value.render(*step.attribute);
  if (step.shape) evaluate(0, *step.shape, definition.shape.emplace());
  context_.recorder.timed(Action::kMeta, State::kMeeting, [&] { file.define(definition); });
  ++context_.recorder.row().metadata_calls;
}

void Arrays::run(const step::Extend& step) {
  OpenFile& file = files_.find(step.file);
  ArrayFile& arrays = files_.arrays_of(file);
  const std::string name = context_.value.render(step.name);
  Dimensions shape;
  evaluate(0, step.shape, shape);
  bool has_shrunk = false;
  context_.recorder.timed(Action::kMeta, State::kMeeting,
                          [&] { has_shrunk = arrays.extend(name, shape); });
  if (has_shrunk && data_.is_verified) data_.verifier.forget_beyond(file, name, shape);
  ++context_.recorder.row().metadata_calls;
}

void Arrays::end_each_definition() {
  for (OpenFile* file : defining_) {
    context_.focus(static_cast<Int>(file->family), file->index);
    context_.recorder.timed(Action::kMeta, State::kMeeting,
                            [&] { file->arrays->end_definitions(); });
  }
  defining_.clear();
}

void Arrays::run(const step::Slab& step) {
  OpenFile& file = files_.find(step.file);
  ArrayFile& arrays = files_.arrays_of(file);
  const Hyperslab& slab = select(step);
  const Int size = slab_bytes(slab);
  const bool releases = step.release && context_.value(*step.release) != 0;
  Recorder& recorder = context_.recorder;
  const auto write = [&] {
    const std::byte* data = nullptr;
    if (data_.is_verified) data_.verifier.remember(file, slab);
    if (data_.is_verified || (data_.is_real && slab.noise)) {
      data = data_.verifier.contents(file, slab);
    } else if (data_.is_real) {
      data = data_.payload.source(file.location.content.varied(data_.next_key()), 0, size);
    }
    recorder.sampled(true, [&] { return arrays.write(slab, data), size; });
  };
  const auto read = [&] {
    if (data_.is_real) data_.incoming.reserve(size);
    files_.sample_cache(file, place_of(slab), 0, std::numeric_limits<Int>::max());
    recorder.sampled(false, [&] { return arrays.read(slab, data_.incoming.data()), size; });
    if (data_.is_verified) data_.verifier.check(file, slab, data_.incoming.data());
  };
  recorder.timed(step.writing ? Action::kWrite : Action::kRead,
                 step.collective ? State::kMeeting : State::kCalling, [&] {
                   const auto claim =
                       files_.claim(file, span_of(slab), size, step.writing, !step.collective);
                   step.writing ? write() : read();
                   if (releases) arrays.release(slab.name);
                 });
  const Api& api = context_.plan.families[file.family].api;
  recorder.count_call(recorder.layer(api), step.writing, step.collective, size);
  if (step.writing) files_.note_write(file, size);
  if (size > 0) recorder.note_data_in(file.family, file.index);
}

}  // namespace iotwin
