#pragma once

#include <functional>
#include <mutex>
#include <onceward/middleware.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/delivery/job.hpp"

namespace onceward::detail {

/// Tells middleware how one call of a handler has ended. The first ending counts, and one that is
/// destroyed without any was put off. Thread-safe.
class Epilogue {
 public:
  using Listener = std::function<void(const AttemptEnd&)>;

  Epilogue() = default;
  Epilogue(const Epilogue&) = delete;
  Epilogue& operator=(const Epilogue&) = delete;
  ~Epilogue() { tell(AttemptEnd::Outcome::put_off, {}); }

  /// Calls `listener` at once if it has ended.
  void add(Listener listener);
  void tell(AttemptEnd::Outcome outcome, std::string error) noexcept;

 private:
  std::mutex mutex_;
  std::vector<Listener> listeners_;
  std::optional<AttemptEnd::Outcome> outcome_;
  std::string error_;
};

AttemptEnd::Outcome end_of(const Outcome& outcome);

/// Reads from `jobs` what their epilogues are to be told. `tell` needs the jobs no more, so it can
/// be called outside a lock.
class Tidings {
 public:
  Tidings(std::span<const Job* const> jobs, const Outcome& outcome);
  void tell() const;

 private:
  std::vector<std::shared_ptr<Epilogue>> epilogues_;
  AttemptEnd::Outcome outcome_;
  std::string error_;
};

/// These do nothing for a job that has met no middleware.
void tell_end(std::span<const Job* const> jobs, const Outcome& outcome);
void tell_end(const Job& job, const Outcome& outcome);

}  // namespace onceward::detail
