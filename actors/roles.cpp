#include <array>

#include "actors/common/actor.hpp"

namespace onceward::detail {

std::string_view name_of(Role role) {
  constexpr std::array names{"supervisor", "claimer",  "subscriber", "runner",
                             "settler",    "cleaner",  "watcher",    "lookout",
                             "renewer",    "catch-up", "timekeeper"};
  return names.at(static_cast<std::size_t>(role));
}

std::unique_ptr<Actor> make_actor(Spawn spawn, Context& context, Port& port) {
  switch (spawn.role) {
    case Role::supervisor:
      return make_supervisor(context, port);
    case Role::claimer:
      return make_claimer(context, port);
    case Role::subscriber:
      return make_subscriber(context, port, spawn.index);
    case Role::runner:
      return make_runner(context, port);
    case Role::settler:
      return make_settler(context, port, spawn.index);
    case Role::cleaner:
      return make_cleaner(context, port);
    case Role::watcher:
      return make_watcher(context, port);
    case Role::lookout:
      return make_lookout(context, port);
    case Role::renewer:
      return make_renewer(context, port);
    case Role::timekeeper:
      return make_timekeeper(context, port);
    case Role::catch_up:
      break;
  }
  return make_catch_up(context, port);
}

}  // namespace onceward::detail
