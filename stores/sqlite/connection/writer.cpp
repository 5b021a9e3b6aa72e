#include "stores/sqlite/connection/writer.hpp"

#include "runtime/store/backend.hpp"

namespace onceward::sqlite {

WriteTransaction::WriteTransaction(Writer& writer, const WriteOptions& options)
    : writer_{&writer}, abort_{options.abort} {
  try {
    const Duration timeout = writer.settings_.busy_timeout;
    turn_ = writer.semaphore_.enter(*writer.settings_.env, timeout, abort_, options.turn);
    if (!turn_) {
      throw Contention{"another transaction of this process has held the write lock for over " +
                       format_duration(timeout)};
    }
    if (!writer.connection_) writer.connection_ = std::make_shared<Connection>(writer.settings_);
    connection_ = writer.connection_;
    if (abort_.stop_possible() && options.on_stop == OnStop::condemn) {
      on_abort_.emplace(abort_, [this] {
        connection_->condemn();
        pass_on(false);
      });
    }
    connection_->begin(options.durability, options.locking, abort_);
    if (options.is_relays) relays_since_ = writer.settings_.env->now();
  } catch (...) {
    end();
    if (abort_.stop_requested()) detail::refuse_aborted();
    throw;
  }
}

WriteTransaction::~WriteTransaction() { end(); }

Statements& WriteTransaction::sql() const {
  connection_->check_open();
  return connection_->sql();
}

void WriteTransaction::commit() {
  if (abort_.stop_requested()) detail::refuse_aborted();
  connection_->commit();
}

void WriteTransaction::end() noexcept {
  // This waits for the callback, if it is running.
  on_abort_.reset();
  if (turn_) pass_on(!connection_ || connection_->roll_back());
}

void WriteTransaction::pass_on(bool keep_connection) noexcept {
  if (relays_since_) writer_->manners_.note_held(*relays_since_, writer_->settings_.env->now());
  if (!keep_connection) writer_->connection_.reset();
  turn_.reset();
}

}  // namespace onceward::sqlite
