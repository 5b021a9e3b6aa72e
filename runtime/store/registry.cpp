#include "runtime/store/registry.hpp"

#include <algorithm>

namespace onceward::detail {

const Registry::Rename* Registry::rename_from(const std::string& former) const {
  const auto found = std::ranges::find(renames, former, &Rename::former);
  return found == renames.end() ? nullptr : &*found;
}

const Registry::Rename* Registry::move_to(const std::string& name) const {
  const auto found = std::ranges::find_if(
      renames, [&](const Rename& rename) { return rename.moving && rename.name == name; });
  return found == renames.end() ? nullptr : &*found;
}

Recipient Registry::recipient(const std::string& name) const {
  Recipient found{name, name, {name}, {}};
  for (const Rename& rename : renames) {
    if (rename.name == name) found.names.push_back(rename.former);
    if (rename.name == name || rename.former == name) found.first_name = rename.first_name;
  }
  if (const auto known = subscribers.find(name); known != subscribers.end()) {
    found.tags = known->second.tags;
  }
  return found;
}

Registry::Rebuild Registry::rebuild_of(const std::string& name) const {
  const auto known = subscribers.find(name);
  return known == subscribers.end() ? Rebuild::none : known->second.rebuild;
}

bool Registry::is_behind(const std::string& name) const {
  return move_to(name) != nullptr || rebuild_of(name) != Rebuild::none ||
         std::ranges::count(catch_ups, name, &CatchUp::subscriber) > 0;
}

std::vector<std::string> RegistryChange::all_tags() const {
  std::vector<std::string> tags = recipient.tags;
  tags.insert(tags.end(), new_tags.begin(), new_tags.end());
  return tags;
}

}  // namespace onceward::detail
