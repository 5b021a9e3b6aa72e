#include <spdlog/fmt/fmt.h>

#include <onceward/postgres.hpp>

#include "runtime/store_core.hpp"
#include "stores/postgres/notifier.hpp"
#include "stores/postgres/outbox.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

constexpr std::string_view count_rows = R"(
  SELECT subscriber, CASE WHEN subscriber IS NULL THEN event_tag END AS tag,
    count(*) FILTER (WHERE open AND NOT leased),
    count(*) FILTER (WHERE open AND leased),
    count(processed_at),
    count(*) FILTER (WHERE processed_at IS NULL AND failed_at IS NOT NULL),
    {1} - greatest(0, min(coalesce(CASE WHEN attempts > 0 THEN (failures -> 0 ->> 'at')::bigint END, available_at))
                      FILTER (WHERE open AND NOT leased))
  FROM (SELECT *, processed_at IS NULL AND failed_at IS NULL AS open,
          (claimed_until > {1} AND claimed_until <= {1} + 2 * coalesce(lease_ms, 120000)) IS TRUE AS leased
        FROM {0}.outbox_events) AS e
  GROUP BY subscriber, tag)";

constexpr std::string_view select_subscriptions = R"(
  SELECT subscriber, tag, paused FROM {0}.outbox_subscriptions JOIN {0}.outbox_subscribers ON name = subscriber)";

class PostgresBackend final : public Backend {
 public:
  PostgresBackend(PoolSettings settings, const Options& options)
      : pool_{std::move(settings)},
        outbox_{open_outbox(pool_, options.schema, options.migrate, instruments())},
        notifier_{pool_, outbox_.schema_name} {}

  [[nodiscard]] Traits traits() const override {
    return {.transactions_per_subscriber = std::max<std::size_t>(pool_.application_share() / 2, 1),
            .settlers = 2};
  }

  std::unique_ptr<Session> begin(const SessionOptions& options) override {
    return begin_session(pool_, outbox_, options);
  }

  std::unique_ptr<Session> borrow(void* transaction) override {
    return borrow_session(*static_cast<pqxx::transaction_base*>(transaction), outbox_);
  }

  void subscribe(std::span<const Subscriber> subscribers) override {
    Lease lease{pool_, Pool::Use::relay};
    postgres::subscribe(lease, outbox_, subscribers);
  }

  Claim claim(const ClaimRequest& request) override {
    Lease lease{pool_, Pool::Use::relay};
    return postgres::claim(lease, outbox_, request);
  }

  void settle(std::span<const Settlement> settlements) override {
    Lease lease{pool_, Pool::Use::relay};
    postgres::settle(lease, outbox_, settlements);
  }

  Cleaned clean(const std::stop_token& stop) override {
    return postgres::clean(pool_, outbox_, stop);
  }

  void change_retention(const std::function<void(RetentionSettings&)>& change) override {
    Lease lease{pool_, Pool::Use::application};
    postgres::change_retention(lease, outbox_, change);
  }

  Retention retention() override {
    Lease lease{pool_, Pool::Use::application};
    return read_retention(lease, outbox_).retention;
  }

  Census census() override {
    Lease lease{pool_, Pool::Use::application};
    Census census;
    for (const auto& row : lease.execute(fmt::format(count_rows, outbox_.schema, outbox_.now()))) {
      Census::Group& group = census.groups.emplace_back();
      if (!row[0].is_null()) group.subscriber = text_of(row[0]);
      group.tag = text_of(row[1]);
      group.counts = {integer_of(row[2]), integer_of(row[3]), integer_of(row[4]),
                      integer_of(row[5])};
      if (group.counts.pending > 0) group.counts.oldest_pending = Duration{integer_of(row[6])};
    }
    for (const auto& row : lease.execute(fmt::format(select_subscriptions, outbox_.schema))) {
      census.subscriptions.push_back(
          {row[0].as<std::string>(), row[1].as<std::string>(), row[2].as<bool>()});
    }
    return census;
  }

  std::vector<ClaimedRow> appended() override {
    Lease lease{pool_, Pool::Use::application};
    return postgres::appended(lease, outbox_);
  }

  void announce() override { notifier_.announce(); }

  void watch(const std::function<void()>& changed, const std::stop_token& stop) override {
    notifier_.watch(changed, stop);
  }

 private:
  Pool pool_;
  Outbox outbox_;
  Notifier notifier_;
};

}  // namespace

Store open(std::string url, Options options) {
  return open([url = std::move(url)] { return url; }, std::move(options));
}

Store open(std::function<std::string()> url, Options options) {
  if (options.max_connections < 3) {
    throw InvalidInput{
        fmt::format("max_connections is {}; it must be at least 3", options.max_connections)};
  }
  if (options.wait_timeout <= Duration::zero() || options.wait_timeout > std::chrono::days{365}) {
    throw InvalidInput{fmt::format("wait_timeout is {}; it must be from 1ms to 365d",
                                   format_duration(options.wait_timeout))};
  }
  PoolSettings settings{std::move(url), static_cast<std::size_t>(options.max_connections),
                        options.wait_timeout, std::move(options.on_connect)};
  try {
    return Store{std::make_shared<StoreCore>(
        std::make_unique<PostgresBackend>(std::move(settings), options))};
  } catch (const Refused& error) {
    // Later this may be a password in rotation. At the start, waiting will not mend it.
    throw StoreError{std::string{error.what()} +
                     "; check the user, the password and the database's name"};
  }
}

}  // namespace onceward::postgres
