#include "tests/sim/breaks.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <set>

#include "runtime/store/flow/flow_backend.hpp"
#include "runtime/store/timer_backend.hpp"
#include "tests/sim/forwarding.hpp"

namespace onceward::sim {
namespace {

using detail::Session;
using detail::SessionOptions;

SQLite::Database& database_of(Session& session) {
  return *static_cast<SQLite::Database*>(session.native());
}

/// Commits although another claim has the rows.
struct UnfencedSession final : ForwardingSession {
  using ForwardingSession::ForwardingSession;

  void must_finish(std::span<const detail::RowRef> rows, Finish how) override {
    inner->finish(rows, how);
  }
};

struct ForgetfulSession final : ForwardingSession {
  using ForwardingSession::ForwardingSession;

  std::vector<bool> add_receipts(detail::Consumer /*consumer*/,
                                 std::span<const std::string> keys) override {
    std::vector<bool> all_fresh(keys.size(), true);
    return all_fresh;
  }
};

/// Heeds an abort only when it comes to commit.
struct DeafSession final : ForwardingSession {
  DeafSession(std::unique_ptr<Session> session, std::stop_token token)
      : ForwardingSession{std::move(session)}, abort{std::move(token)} {}

  void commit() override {
    if (abort.stop_requested()) detail::refuse_aborted();
    ForwardingSession::commit();
  }

  std::stop_token abort;
};

/// Keeps what a handler appends for an event that a rebuild delivers again.
struct EchoingSession final : ForwardingSession {
  using ForwardingSession::ForwardingSession;

  void begin_dropping_appends() override {}
  void end_dropping_appends() override {}
};

/// What a handler appends does not inherit its group.
struct OrphaningSession final : ForwardingSession {
  using ForwardingSession::ForwardingSession;

  void insert(std::span<const detail::NewRow> rows) override {
    inner->insert(rows);
    database_of(*inner).tryExec(
        "UPDATE outbox_events SET group_key = NULL WHERE rowid = last_insert_rowid()");
  }
};

struct LyingSession final : ForwardingSession {
  using ForwardingSession::ForwardingSession;

  bool cancel_timer(std::string_view name) override {
    inner->cancel_timer(name);
    return true;
  }
};

/// Lets each replacement put a timer off, whatever its max delay.
struct PatientSession final : ForwardingSession {
  using ForwardingSession::ForwardingSession;

  void set_timers(std::span<const detail::NewRow> rows) override {
    for (const detail::NewRow& row : rows) {
      NewEvent event = *row.event;
      AppendOptions& options = event.options;
      options.delay = std::min(options.delay, options.max_delay.value_or(options.delay));
      options.max_delay.reset();
      inner->set_timers(std::array{detail::NewRow{row.id, &event}});
    }
  }
};

/// Takes a row that has gone for one that it has finished.
struct TrustingSession final : ForwardingSession {
  using ForwardingSession::ForwardingSession;

  std::vector<EventId> finish(std::span<const detail::RowRef> rows, Finish how) override {
    std::vector<EventId> lost = inner->finish(rows, how);
    std::erase_if(lost, [&](const EventId& row) {
      try {
        inner->require_rows({&row, 1});
        return false;
      } catch (const detail::TakenOver&) {
        return true;
      }
    });
    return lost;
  }
};

struct UnguardedSession final : ForwardingSession {
  using ForwardingSession::ForwardingSession;

  void require_rows(std::span<const EventId> /*rows*/) override {}
};

/// Fires timers by a clock that is wrong.
class SkewedTimers final : public detail::TimerBackend {
 public:
  SkewedTimers(TimerBackend& inner, Duration skew) : inner_{&inner}, skew_{skew} {}

  TimerPage list(const detail::TimerPlace& after, std::size_t timers,
                 detail::TimerReader reader) override {
    TimerPage page = inner_->list(after, timers, reader);
    page.at += skew_;
    return page;
  }
  std::size_t fire(const detail::Firing& firing) override { return inner_->fire(firing); }
  std::int64_t erase(const Erasure& erasure, std::size_t timers) override {
    return inner_->erase(erasure, timers);
  }

 private:
  TimerBackend* inner_;
  Duration skew_;
};

/// Takes the effects out of the transaction, and commits them in a second one.
class TwoStepSession final : public ForwardingSession {
 public:
  TwoStepSession(detail::Backend& backend, const SessionOptions& options)
      : ForwardingSession{backend.begin(options)}, backend_{&backend} {
    last_effect_ = sql("SELECT coalesce(max(rowid), 0) FROM effects");
  }

  void commit() override {
    const std::string effects = sql(fmt::format(
        "SELECT group_concat(format('(%Q, %d)', subscriber, number)) FROM effects WHERE rowid > {}",
        last_effect_));
    sql("DELETE FROM effects WHERE rowid > " + last_effect_);
    inner->commit();
    if (effects.empty()) return;
    inner.reset();
    inner = backend_->begin({});
    sql("INSERT INTO effects VALUES " + effects);
    inner->commit();
  }

 private:
  std::string sql(const std::string& statement) {
    try {
      SQLite::Statement query{database_of(*inner), statement};
      return query.executeStep() ? query.getColumn(0).getString() : "";
    } catch (const SQLite::Exception& error) {
      throw Unavailable{error.what()};
    }
  }

  detail::Backend* backend_;
  std::string last_effect_;
};

class BrokenBackend final : public ForwardingBackend {
 public:
  BrokenBackend(Break chosen, const AnyStore& store) : ForwardingBackend{store}, break_{chosen} {}

  std::unique_ptr<Session> begin(const SessionOptions& options) override {
    switch (break_) {
      case Break::no_fence:
        return std::make_unique<UnfencedSession>(inner().begin(options));
      case Break::no_receipt:
        return std::make_unique<ForgetfulSession>(inner().begin(options));
      case Break::settle_before_effect:
        return std::make_unique<TwoStepSession>(inner(), options);
      case Break::lock_held_by_failure:
        // The deadline no longer takes the write lock from a handler that hangs.
        return std::make_unique<DeafSession>(inner().begin({}), options.abort);
      case Break::echoing_rebuild:
        return std::make_unique<EchoingSession>(inner().begin(options));
      case Break::lost_group:
        if (options.subscriber.empty()) return inner().begin(options);
        return std::make_unique<OrphaningSession>(inner().begin(options));
      case Break::lying_cancel:
        return std::make_unique<LyingSession>(inner().begin(options));
      case Break::ignored_max_delay:
        return std::make_unique<PatientSession>(inner().begin(options));
      case Break::unfenced_erase:
        return std::make_unique<TrustingSession>(inner().begin(options));
      case Break::unguarded_call:
        return std::make_unique<UnguardedSession>(inner().begin(options));
      default:
        return inner().begin(options);
    }
  }

  std::unique_ptr<Session> borrow(void* own, detail::Errors errors) override {
    if (break_ != Break::forgetful_join) return inner().borrow(own, errors);
    return std::make_unique<ForgetfulSession>(inner().borrow(own, errors));
  }

  detail::Claim claim(const detail::ClaimRequest& request) override {
    detail::ClaimRequest changed = request;
    for (detail::Demand& demand : changed.demands) {
      if (break_ == Break::oldest_first) ask_for_oldest(demand);
      if (break_ == Break::costly_probe && is_open(demand)) probes_.insert(request.fence);
    }
    detail::Claim claim = inner().claim(changed);
    if (break_ == Break::stuck_turn) claim.turns.clear();
    return claim;
  }

  detail::Unrenewed renew(std::span<const detail::Renewal> renewals) override {
    std::vector<detail::Renewal> changed{renewals.begin(), renewals.end()};
    for (detail::Renewal& each : changed) {
      if (break_ == Break::short_renewal) each.length /= 10;
    }
    const detail::Unrenewed unrenewed = inner().renew(changed);
    return break_ == Break::blind_renewal ? detail::Unrenewed{} : unrenewed;
  }

  void settle(std::span<const detail::Settlement> settlements) override {
    std::vector<detail::Settlement> changed{settlements.begin(), settlements.end()};
    for (detail::Settlement& each : changed) {
      break_notices(each.notices);
      charge_probe(each);
    }
    inner().settle(changed);
    if (break_ == Break::key_freed_early) free_keys(settlements);
  }

  detail::TimerBackend& timers() override {
    using namespace std::chrono_literals;
    if (break_ == Break::early_timer) return skewed(5ms);
    if (break_ == Break::late_timer) return skewed(-1s);
    if (break_ == Break::stuck_timer) return skewed(-1h);
    return inner().timers();
  }

  void watch(const std::function<void()>& changed, const std::stop_token& stop) override {
    const auto sometimes = [&] {
      if (break_ != Break::lost_wake_up || env().random_bits() % 10 != 0) changed();
    };
    inner().watch(sometimes, stop);
  }

 private:
  detail::TimerBackend& skewed(Duration skew) {
    return skewed_ ? *skewed_ : skewed_.emplace(inner().timers(), skew);
  }

  // It asks for one row, and gives the turn to the group of the oldest.
  void ask_for_oldest(detail::Demand& demand) const try {
    if (demand.rows == 0) return;
    const std::unique_ptr<Session> session = inner().begin({});
    SQLite::Statement oldest{database_of(*session), R"(
      SELECT coalesce(substr(group_key, 1, 1) || char(unicode(substr(group_key, 2)) - 1), '~') FROM outbox_events
      WHERE lane = ? AND processed_at IS NULL AND failed_at IS NULL AND claimed_until IS NULL
      ORDER BY available_at, rowid LIMIT 1)"};
    oldest.bind(1, demand.subscriber);
    if (!oldest.executeStep()) return;
    demand.turn = oldest.getColumn(0).getString();
    demand.rows = 1;
  } catch (const SQLite::Exception& error) {
    throw Unavailable{error.what()};
  }

  [[nodiscard]] bool is_open(const detail::Demand& demand) const {
    const auto stored = inner().flow().gates(demand.subscriber, detail::Scope::all()).gates;
    return !stored.empty() && stored.front().gate().is_open;
  }

  void charge_probe(detail::Settlement& settlement) const {
    using enum detail::Settlement::Action;
    const bool is_spared = settlement.action == postpone && !settlement.error.empty();
    if (!is_spared || !probes_.contains(settlement.ref.fence)) return;
    settlement.action = retry;
    settlement.refund = false;
  }

  void break_notices(std::vector<detail::DeathNotice>& notices) const {
    if (break_ == Break::lost_notice && env().random_bits() % 10 == 0) {
      std::erase_if(notices, [](const detail::DeathNotice& each) { return !each.subscriber; });
    }
    if (break_ != Break::repeated_on_dead) return;
    for (detail::DeathNotice& each : notices) each.id = env().new_event_id();
  }

  // A row that is to be tried again gives up its place at the head of its key.
  void free_keys(std::span<const detail::Settlement> settlements) const {
    for (const detail::Settlement& each : settlements) {
      if (each.action != detail::Settlement::Action::retry) continue;
      const std::unique_ptr<Session> session = inner().begin({});
      database_of(*session).tryExec(
          fmt::format("UPDATE outbox_router SET position = position + 1;"
                      "UPDATE outbox_events SET position = (SELECT position FROM outbox_router) "
                      "WHERE id = '{}' AND position IS NOT NULL",
                      each.ref.id.str()));
      session->commit();
    }
  }

  Break break_;
  std::optional<SkewedTimers> skewed_;
  std::set<detail::Fence> probes_;  ///< The claims that met an open breaker.
};

const char* trigger_for(Break chosen) {
  switch (chosen) {
    case Break::repeated_on_dead:
      return R"(
        CREATE TRIGGER forget_compensation BEFORE UPDATE OF compensated ON outbox_events
        BEGIN SELECT RAISE(IGNORE); END)";
    case Break::unfenced_rebuild:
      return R"(
        CREATE TRIGGER keep_leases BEFORE UPDATE OF fence ON outbox_events
        WHEN OLD.claimed_until IS NOT NULL AND NEW.fence IS NULL
          AND (SELECT rebuild FROM outbox_subscribers WHERE name = OLD.subscriber) = 1
        BEGIN SELECT RAISE(IGNORE); END)";
    case Break::forgotten_starts:
      return R"(
        CREATE TRIGGER forget_starts BEFORE UPDATE ON outbox_starts WHEN NEW.scope = ''
        BEGIN SELECT RAISE(IGNORE); END)";
    case Break::forgotten_group_starts:
      return R"(
        CREATE TRIGGER forget_starts BEFORE INSERT ON outbox_starts WHEN NEW.scope <> ''
        BEGIN SELECT RAISE(IGNORE); END)";
    case Break::forgotten_permits:
      // Those of a subscriber with a breaker stay, or that check would find it first.
      return R"(
        CREATE TRIGGER forget_permits BEFORE INSERT ON outbox_permits
        WHEN NOT EXISTS (SELECT 1 FROM outbox_limits WHERE subscriber = NEW.subscriber AND ramp)
        BEGIN SELECT RAISE(IGNORE); END)";
    case Break::ignored_hold:
      return R"(
        CREATE TRIGGER ignore_hold AFTER INSERT ON outbox_limits WHEN NEW.scope <> ''
        BEGIN UPDATE outbox_limits SET held_until = NULL WHERE subscriber = NEW.subscriber AND scope = NEW.scope; END)";
    case Break::leaky_breaker:
      return R"(
        CREATE TRIGGER widen_ramp AFTER INSERT ON outbox_limits
        BEGIN UPDATE outbox_limits SET ramp = 2 WHERE ramp = 1; END)";
    case Break::repeated_timer:
      return R"(
        CREATE TRIGGER keep_fired BEFORE DELETE ON outbox_timers
        WHEN OLD.id IN (SELECT id FROM outbox_firing) AND NOT EXISTS (SELECT 1 FROM outbox_events WHERE id = OLD.id)
        BEGIN SELECT RAISE(IGNORE); END)";
    case Break::lost_replacement:
      return R"(
        CREATE TRIGGER keep_payload AFTER UPDATE OF event_tag ON outbox_timers
        BEGIN UPDATE outbox_timers SET payload = OLD.payload WHERE name = OLD.name; END)";
    case Break::timers_in_rebuild:
      return R"(
        CREATE TRIGGER spare_none AFTER UPDATE OF last_kept_row ON outbox_settings
        BEGIN UPDATE outbox_settings SET spares_timers = 0; END)";
    case Break::notice_left:
      return R"(
        CREATE TRIGGER keep_notice BEFORE DELETE ON outbox_events
        WHEN is_erasing() AND OLD.event_tag GLOB 'onceward.*' BEGIN SELECT RAISE(IGNORE); END)";
    case Break::copy_left:
      return R"(
        CREATE TRIGGER keep_copy BEFORE DELETE ON outbox_events
        WHEN is_erasing() AND OLD.origin_id IS NOT NULL BEGIN SELECT RAISE(IGNORE); END)";
    case Break::timer_left:
      return R"(
        CREATE TRIGGER keep_timer BEFORE DELETE ON outbox_timers
        WHEN is_erasing() BEGIN SELECT RAISE(IGNORE); END)";
    case Break::error_left:
      return R"(
        CREATE TRIGGER copy_reason AFTER UPDATE OF last_error ON outbox_events
        BEGIN UPDATE outbox_subscribers SET pause_reason = NEW.last_error WHERE pause_reason = NEW.id; END)";
    case Break::stranded_key:
      return R"(
        CREATE TRIGGER forget_key AFTER DELETE ON outbox_events
        WHEN is_erasing() BEGIN DELETE FROM outbox_keys WHERE ordering_key = OLD.ordering_key; END)";
    case Break::greedy_erase:
      return R"(
        CREATE TRIGGER take_next AFTER DELETE ON outbox_events
        WHEN is_erasing() BEGIN DELETE FROM outbox_events WHERE rowid = OLD.rowid + 1; END)";
    default:
      return nullptr;
  }
}

}  // namespace

sqlite::Store with_break(Break chosen, const sqlite::Store& store) {
  if (chosen == Break::none) return store;
  return sqlite::Store{
      std::make_shared<detail::StoreCore>(std::make_unique<BrokenBackend>(chosen, store))};
}

void break_database(Break chosen, SQLite::Database& db) {
  if (const char* trigger = trigger_for(chosen)) db.exec(trigger);
}

}  // namespace onceward::sim
