#pragma once

#include <cstdint>
#include <string_view>

namespace onceward::detail {

enum class Role : std::uint8_t {
  supervisor,
  claimer,
  subscriber,
  runner,
  settler,
  cleaner,
  watcher,
  lookout,
  renewer,
  catch_up,
  timekeeper,
};

std::string_view name_of(Role role);

}  // namespace onceward::detail
