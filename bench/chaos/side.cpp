#include "bench/chaos/side.hpp"

#include <algorithm>
#include <csignal>
#include <iostream>
#include <thread>

#include "bench/workloads/load.hpp"

namespace onceward::bench {

Side::Side(const Settings& settings, const std::string& file)
    : settings_{settings},
      file_{file + "[admin]\n" + toml_line("listen", "127.0.0.1:0") +
            toml_line("token_env", Program::secret_env)},
      members_(settings.workers) {
  for (Member& member : members_) member.program.emplace(settings_, file_, token_).port_of("admin");
}

void Side::watch() {
  for (Member& member : members_) member.cpu_time = cpu_time_of(member.program->child().pid());
}

void Side::kill() {
  Member& member = victim();
  take_figures(member);
  member.program->child().end(SIGKILL);
  if (settings_.verbose) std::cerr << member.program->log();
  member.program.emplace(settings_, file_, token_).port_of("admin");
}

void Side::freeze(Duration length) {
  const Child& child = victim().program->child();
  child.signal(SIGSTOP);
  std::this_thread::sleep_for(length);
  child.signal(SIGCONT);
}

void Side::check() {
  for (Member& member : members_) member.program->check();
}

void Side::stop() {
  for (Member& member : members_) {
    take_figures(member);
    member.program->child().signal(SIGTERM);
  }
  for (Member& member : members_) {
    member.program->await_end();
    if (settings_.verbose) std::cerr << member.program->log();
  }
}

std::string Side::logs() const {
  constexpr std::size_t most_bytes = 2000;
  std::string logs;
  for (const Member& member : members_) {
    const std::string log = member.program->log();
    logs += '\n' + log.substr(log.size() - std::min(log.size(), most_bytes));
  }
  return logs;
}

// A source that only stands by is passed over, however busy its worker is with effects.
Side::Member& Side::victim() {
  std::vector<std::pair<bool, std::chrono::nanoseconds>> ranks;
  for (Member& member : members_) {
    const auto used = cpu_time_of(member.program->child().pid()) - member.cpu_time;
    ranks.emplace_back(status_of(member).at("state") != "standby", used);
  }
  return members_[std::ranges::max_element(ranks) - ranks.begin()];
}

nlohmann::json Side::status_of(Member& member) const {
  member.program->check();
  return nlohmann::json::parse(get(member.program->port_of("admin"), "/api/brokers", token_)).at(0);
}

void Side::take_figures(Member& member) {
  dropped_repeats_ += status_of(member).at("repeats").get<std::int64_t>();
  peak_mb_ = std::max(peak_mb_, member.program->memory().peak_mb);
}

}  // namespace onceward::bench
