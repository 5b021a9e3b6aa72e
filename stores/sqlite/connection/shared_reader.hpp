#pragma once

#include <chrono>
#include <optional>

#include "runtime/base/semaphore.hpp"
#include "stores/sqlite/connection/connection.hpp"

namespace onceward::sqlite {

/// A reading connection, which is opened on first use. Threads get it in the order in which they
/// asked.
class SharedReader {
 public:
  explicit SharedReader(const ConnectionSettings& settings) : settings_{&settings} {}

  /// One thread's use of it. Making one waits for the reads before it, however long they take.
  class Turn {
   public:
    explicit Turn(SharedReader& reader) {
      while (!permit_)
        permit_ = reader.semaphore_.enter(*reader.settings_->env, std::chrono::hours{1});
      connection_ = reader.connection_ ? &*reader.connection_
                                       : &reader.connection_.emplace(*reader.settings_);
    }

    Connection* operator->() const { return connection_; }

   private:
    Connection* connection_ = nullptr;
    detail::Semaphore::Permit permit_;
  };

 private:
  const ConnectionSettings* settings_;
  detail::Semaphore semaphore_{1};
  std::optional<Connection> connection_;
};

}  // namespace onceward::sqlite
