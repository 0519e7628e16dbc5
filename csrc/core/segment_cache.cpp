// Which segments are compiled, and how many programs are kept.
//
// Costs are estimated, not timed, so that a seeded run compiles at the same moments every time, and
// rounds in the same way.
#include "core/segment.h"

namespace tinydnn {
namespace {

// In microseconds, roughly.
constexpr double kCompilingACall = 300, kRunningACall = 1, kRunningAnElement = 1e-3;
// A program is made anew if the weights that it packs have changed in so many runs in a row.
constexpr int kMostSetups = 8;

}  // namespace

std::shared_ptr<Program> SegmentCache::find(const Segment& segment,
                                            const std::vector<int64_t>& key) {
  const uint64_t hash = hash_of(key);
  for (auto found = programs_.begin(); found != programs_.end(); ++found) {
    if (found->hash != hash || found->key != key) continue;
    if (found->program->setups_in_a_row() >= kMostSetups) {
      programs_.erase(found);
      break;
    }
    programs_.splice(programs_.begin(), programs_, found);
    return found->program;
  }

  if (sightings_.size() >= kMostSightings && !sightings_.contains(hash))
    sightings_.erase(std::ranges::min_element(
        sightings_, {}, [](const auto& entry) { return entry.second.last_call; }));
  Sighting& sighting = sightings_[hash];
  sighting.streak = sighting.last_call >= calls - 1 ? sighting.streak + 1 : 1;
  sighting.last_call = calls;
  const std::vector<Stamp> before = std::move(sighting.stamps);
  segment.stamp(sighting.stamps);
  if (++sighting.count < 2 || before.size() != segment.blocks.size() ||
      candidates.size() >= kMostPrograms || !has_earned_compiling(segment, sighting))
    return nullptr;

  Candidate candidate{segment, {}, key, plan_settings()};
  for (size_t i = 0; i < segment.blocks.size(); ++i) {
    using enum Candidate::Kind;
    const Segment::Block& block = segment.blocks[i];
    const bool steady = !block.written && before[i] == sighting.stamps[i];
    const auto kind = block.fresh ? (block.wanted ? Result : Temporary)
                      : steady    ? (block.memory->is_number ? Constant : Held)
                                  : Input;
    candidate.blocks.push_back({kind, block.memory->bytes});
  }
  candidates.push_back(std::move(candidate));
  sightings_.erase(hash);
  return nullptr;
}

// A segment is compiled once its runs have cost twice what compiling will. One that comes in every
// call is compiled sooner, on trust, and each such advance makes the next one wait longer.
bool SegmentCache::has_earned_compiling(const Segment& segment, const Sighting& sighting) {
  const int64_t length = std::ssize(segment.calls);
  double cost = 0;
  for (const Trace::Call& call : segment.calls)
    cost += kRunningACall + kRunningAnElement * double(call.planned->elements);
  if (impatient || double(sighting.count) * cost >= 2 * kCompilingACall * double(length))
    return true;
  const int earlier = advances_ - (last_advance_ == calls);
  if (sighting.streak < (int64_t(3) << std::max(earlier - 1, 0)) + length / 256) return false;
  advances_ = std::min(earlier + 1, 32);
  last_advance_ = calls;
  return true;
}

void SegmentCache::add(std::vector<int64_t> key, std::shared_ptr<Program> program) {
  const uint64_t hash = hash_of(key);
  programs_.push_front({hash, std::move(key), std::move(program)});
  if (programs_.size() > kMostPrograms) programs_.pop_back();
}

}  // namespace tinydnn
