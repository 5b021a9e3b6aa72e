#pragma once

#include <exception>
#include <onceward/webhook.hpp>

#include "connectors/webhook/secrets.hpp"
#include "connectors/webhook/transport/post.hpp"

namespace onceward::webhook {

/// Says what a request's result means for its attempt.
class Judge {
 public:
  explicit Judge(const Options& options)
      : secrets_{options}, max_retry_delay_{options.max_retry_delay} {}

  /// Null if the attempt has succeeded.
  [[nodiscard]] std::exception_ptr failure_of(const Result& result, int attempt) const;

 private:
  Secrets secrets_;
  Duration max_retry_delay_;
};

}  // namespace onceward::webhook
