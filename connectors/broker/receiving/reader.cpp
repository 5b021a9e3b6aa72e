#include "connectors/broker/receiving/reader.hpp"

#include <onceward/redact.hpp>

#include "connectors/broker/receiving/intake.hpp"

namespace onceward::broker {
namespace {

constexpr std::size_t batch_messages = 500;
constexpr std::size_t batch_bytes = std::size_t{4} << 20U;

/// Nothing more is read meanwhile, which bounds the memory. Gives false if it was stopped first.
bool store_patiently(const std::stop_token& stop, const AnyStore& store, const Batch& batch,
                     Monitor& monitor) {
  const std::string source = monitor.status().name;
  for (int failures = 1; !stop.stop_requested(); ++failures) {
    try {
      take_in(store, source, batch.messages(), monitor);
      return true;
    } catch (const std::exception& error) {
      std::vector<std::string_view> bodies;
      for (const Message& message : batch.messages()) bodies.emplace_back(message.body);
      monitor.hitch("the database did not store them: " + redacted(error.what(), bodies));
      rest(stop, pause_after(failures));
    }
  }
  return false;
}

void read_until(const std::stop_token& stop, const AnyStore& store, const OpenFeed& open,
                Monitor& monitor) {
  for (int failures = 0; !stop.stop_requested();) {
    try {
      for (const std::unique_ptr<Feed> feed = open(); !stop.stop_requested(); failures = 0) {
        const Batch batch = feed->next(stop);
        if (!batch.empty() && store_patiently(stop, store, batch, monitor)) feed->confirm();
      }
    } catch (const std::exception& error) {
      monitor.outage(error.what());
      rest(stop, pause_after(++failures));
    }
  }
}

}  // namespace

void Batch::add(Message message) {
  bytes_ += message.body.size() + message.key.value_or("").size();
  for (const auto& [name, value] : message.headers) bytes_ += name.size() + value.size();
  messages_.push_back(std::move(message));
}

bool Batch::full() const { return messages_.size() >= batch_messages || bytes_ >= batch_bytes; }

Reader::Reader(const AnyStore& store, const std::shared_ptr<Monitor>& monitor, const OpenFeed& open)
    : monitor_{monitor},
      reading_{"for a source", [store, monitor, open](const std::stop_token& stop) {
                 read_until(stop, store, open, *monitor);
               }} {}

void Source::request_stop() const { reader_->request_stop(); }

Probe Source::probe() const { return reader_->probe(); }

}  // namespace onceward::broker
