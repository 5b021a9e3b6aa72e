#include <onceward/event_json.hpp>
#include <onceward/json.hpp>
#include <onceward/wording.hpp>
#include <utility>

#include "apps/onceward/commands/commands.hpp"
#include "apps/onceward/import/event_file.hpp"
#include "apps/onceward/import/spool.hpp"
#include "apps/onceward/terminal/output.hpp"

namespace onceward::cli {
namespace {

std::optional<Duration> read_delay(const std::string& flag,
                                   const std::optional<std::string>& text) {
  if (!text) return std::nullopt;
  return located(flag + ": ", [&] { return parse_duration(*text); });
}

std::string read_payload(const std::string& argument) {
  if (argument != "-") return argument;
  Input input{argument};
  std::optional<std::string> payload = input.rest(limits::payload_bytes);
  if (!payload) throw InvalidInput{"stdin: " + payload_too_large()};
  return std::move(*payload);
}

void append_one(const Settings& settings, const AppendFlags& flags) {
  if (flags.timer && !flags.delay) {
    throw InvalidInput{"--timer needs --delay, as in: --timer remind-42 --delay 3d"};
  }
  AppendOptions options{.key = flags.key,
                        .delay = read_delay("--delay", flags.delay).value_or(Duration{}),
                        .operation_id = flags.operation_id,
                        .group = flags.group,
                        .timer = flags.timer,
                        .max_delay = read_delay("--max-delay", flags.max_delay)};
  const NewEvent event{*flags.tag, read_payload(flags.payload.value_or("{}")), std::move(options)};
  validate(event);

  const any::Store store = settings.open(settings.config.migrate);
  EventId id;
  store.transact([&](AnyTransaction& tx) { id = tx.append(event); });
  print_after_commit("append", id.str());
}

void check_entry(const std::string& file, const Entry& entry) {
  try {
    validate(event_from_json(entry.text));
  } catch (const json::Malformed& fault) {
    throw InvalidInput{describe(fault, file, entry)};
  } catch (const InvalidInput& error) {
    throw InvalidInput{place(file, entry) + error.what()};
  }
}

struct Tally {
  std::size_t appended = 0;
  std::size_t skipped = 0;
};

void append_batch(AnyTransaction& tx, const std::string& file, std::span<const Entry> batch,
                  Tally& tally) {
  std::vector<NewEvent> events;
  events.reserve(batch.size());
  for (const Entry& entry : batch) events.push_back(event_from_json(entry.text));
  try {
    for (const Appended& each : tx.append_all(events)) {
      ++(each.duplicate ? tally.skipped : tally.appended);
    }
  } catch (const Conflict& conflict) {
    throw InvalidInput{place(file, batch[conflict.index()]) + conflict.what()};
  }
}

// The whole file is read first: a slow pipe must not hold the write lock, a bad line must not
// create a database, and the transaction may have to run again.
void append_file(const Settings& settings, const std::string& path) {
  Input input{path};
  EventFile file{input};
  Spool spool;
  while (std::optional<Entry> entry = file.next()) {
    check_entry(input.name(), *entry);
    spool.add(std::move(*entry));
  }

  const any::Store store = settings.open(settings.config.migrate);
  Tally tally;
  store.transact([&](AnyTransaction& tx) {
    tally = {};
    spool.replay(
        [&](std::span<const Entry> batch) { append_batch(tx, input.name(), batch, tally); });
  });
  std::string result = "appended " + counted(tally.appended, "event");
  if (tally.skipped > 0) result += ", skipped " + counted(tally.skipped, "repeat");
  print_after_commit("append", result);
}

}  // namespace

void run_append(const Settings& settings, const AppendFlags& flags) {
  if (flags.file) {
    if (flags.tag || flags.key || flags.group || flags.delay || flags.operation_id || flags.timer ||
        flags.max_delay) {
      throw InvalidInput{
          "--file takes its events whole; leave out TAG, --key, --group, --delay, --timer, "
          "--max-delay and --operation-id"};
    }
    append_file(settings, *flags.file);
  } else if (flags.tag) {
    append_one(settings, flags);
  } else {
    throw InvalidInput{R"(append needs a TAG or --file, as in: append order.placed '{"id":1}')"};
  }
}

}  // namespace onceward::cli
