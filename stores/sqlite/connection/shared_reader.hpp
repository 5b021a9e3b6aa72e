#pragma once

#include <chrono>

#include "runtime/base/semaphore.hpp"
#include "stores/sqlite/connection/connection.hpp"

namespace onceward::sqlite {

/// The store's one reading connection. Threads get it in the order in which they asked.
class SharedReader {
 public:
  explicit SharedReader(const ConnectionSettings& settings)
      : env_{settings.env}, connection_{settings} {}

  /// One thread's use of it. Making one waits for the reads before it, however long they take.
  class Turn {
   public:
    explicit Turn(SharedReader& reader) : connection_{&reader.connection_} {
      while (!permit_) permit_ = reader.semaphore_.enter(*reader.env_, std::chrono::hours{1});
    }

    Connection* operator->() const { return connection_; }

   private:
    Connection* connection_;
    detail::Semaphore::Permit permit_;
  };

 private:
  detail::SharedEnv env_;
  detail::Semaphore semaphore_{1};
  Connection connection_;
};

}  // namespace onceward::sqlite
