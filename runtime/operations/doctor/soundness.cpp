#include "runtime/operations/doctor/soundness.hpp"

#include <array>
#include <onceward/doctor.hpp>

#include "runtime/operations/selection.hpp"
#include "runtime/store/backend.hpp"

namespace onceward::detail {

std::string_view describe(Drift drift) {
  constexpr std::array texts{
      "Onceward's own rows in outbox_router, outbox_settings or outbox_slices are lost or out of "
      "date, as after a TRUNCATE or a partial restore.",
      "The sequence of outbox_events is behind its rows, as after logical replication, so new "
      "events would overtake older ones of their keys.",
      "Some unfinished rows lie where no worker looks, as someone has changed columns that are "
      "Onceward's.",
      "outbox_keys is out of step with the events, so some ordering keys are never woken."};
  return texts.at(static_cast<std::size_t>(drift));
}

std::set<Drift> rebuild_what_drifted(UpkeepBackend& upkeep, Depth depth) {
  const std::set<Drift> found = upkeep.drift(depth);
  for (const Drift drift : found) upkeep.rebuild(drift);
  // A claim may have put a key to rest while its rows were away.
  if (found.contains(Drift::rows)) upkeep.rebuild(Drift::keys);
  return found;
}

}  // namespace onceward::detail

std::vector<std::string> onceward::mend(const AnyStore& store) {
  using namespace detail;
  UpkeepBackend& upkeep = backend_of(store).upkeep();
  std::vector<Defect> defects = upkeep.defects();
  std::vector<Defect> lasting = defects;
  // The role that migrates need not be one that works.
  std::erase_if(lasting, [](const Defect& each) { return each.restorable || each.of_role; });
  refuse_if_any(lasting);

  std::vector<std::string> mended;
  std::erase_if(defects, [](const Defect& each) { return !each.restorable; });
  if (!defects.empty()) upkeep.restore(restorable_parts(defects));
  mended.reserve(defects.size());
  for (const Defect& defect : defects) mended.push_back(defect.problem);
  for (const Drift drift : rebuild_what_drifted(upkeep, Depth::all_rows)) {
    mended.emplace_back(describe(drift));
  }
  if (!mended.empty()) store.nudge();
  return mended;
}
