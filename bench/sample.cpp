#include "bench/sample.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <random>

namespace onceward::bench {

std::string own(std::string_view name) { return std::string{own_slice} + "." + std::string{name}; }

std::size_t mixed_subscriber_of(const Settings& settings, std::int64_t n) {
  std::seed_seq seeds{settings.seed, static_cast<std::uint64_t>(n)};
  std::array<std::uint32_t, 1> drawn{};
  seeds.generate(drawn.begin(), drawn.end());
  return drawn[0] % mixed_subscribers;
}

std::string mixed_name(std::size_t subscriber) { return own("part" + std::to_string(subscriber)); }

NewEvent make_sample(const Settings& settings, std::int64_t n) {
  constexpr std::string_view end = R"("})";
  std::string payload = R"({"id":")" + EventId::generate().str() + R"(","org_id":)" +
                        std::to_string(n % organisations) + R"(,"n":)" + std::to_string(n) +
                        R"(,"pad":")";
  const std::size_t bare_bytes = payload.size() + end.size();
  const std::size_t bytes = std::max(bare_bytes, settings.payload_bytes.value_or(bare_bytes + 120));
  payload.append(bytes - bare_bytes, 'x').append(end);
  if (settings.workload == Workload::mixed) {
    return {mixed_name(mixed_subscriber_of(settings, n)), std::move(payload)};
  }
  return {std::string{Sample::tag}, std::move(payload)};
}

std::int64_t skewed_key(std::int64_t n) {
  constexpr std::int64_t hot = 16;
  return n % 2 == 0 ? n / 2 % hot : hot + n / 2 % (organisations - hot);
}

std::string timer_name(std::int64_t number) { return "timer-" + std::to_string(number); }

std::int64_t epoch_ms_in(Duration delay) {
  return (std::chrono::floor<Duration>(std::chrono::system_clock::now()) + delay)
      .time_since_epoch()
      .count();
}

std::int64_t number_in(std::string_view payload) {
  constexpr std::string_view name = R"("n":)";
  std::int64_t n = forbidden;
  if (const std::size_t at = payload.find(name); at != std::string_view::npos) {
    std::from_chars(payload.data() + at + name.size(), payload.data() + payload.size(), n);
  }
  return n;
}

std::int64_t batch_events(const Settings& settings) {
  constexpr std::size_t batch_bytes = std::size_t{256} * 1024;
  const std::size_t fitting = batch_bytes / settings.payload_bytes.value_or(200);
  return static_cast<std::int64_t>(std::clamp<std::size_t>(fitting, 1, 1000));
}

std::string comma_list(std::span<const std::int64_t> numbers) {
  std::string list;
  for (const std::int64_t number : numbers) {
    if (!list.empty()) list += ',';
    list += std::to_string(number);
  }
  return list;
}

}  // namespace onceward::bench
