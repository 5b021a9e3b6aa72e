#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/delivery/job.hpp"

namespace onceward::detail {

/// A subscriber's jobs whose asynchronous calls are unfinished.
class Flights {
 public:
  /// `ring` is called, on any thread, when `take_ended` has come to have something. It must not
  /// block, and may be called after this is gone.
  explicit Flights(std::function<void()> ring);

  [[nodiscard]] std::size_t size() const { return jobs_.size(); }

  void add(Job job);
  std::vector<Job> take_ended();
  std::vector<Job> take_if(const std::function<bool(const Job&)>& test);

 private:
  enum class Number : std::uint64_t {};

  /// All that other threads touch.
  struct Arrivals {
    std::function<void()> ring;
    std::mutex mutex;
    std::vector<Number> numbers;
  };

  std::map<Number, Job> jobs_;
  std::uint64_t added_ = 0;
  std::shared_ptr<Arrivals> arrivals_ = std::make_shared<Arrivals>();
};

/// The job that commits the `effect` with which the call of `job` has ended. It runs as that of an
/// `adds` handler does, and may start until `start_by`.
Job commit_of(Job job, Work effect, SteadyTime start_by);

}  // namespace onceward::detail
