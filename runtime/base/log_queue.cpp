#include "runtime/base/log_queue.hpp"

#include <utility>

namespace onceward::detail {
namespace {

std::size_t bytes_of(const LogRecord& record) {
  std::size_t bytes = sizeof record + record.message.size();
  for (const LogField& field : record.fields) {
    const auto* text = std::get_if<std::string>(&field.value);
    bytes += sizeof field + (text != nullptr ? text->size() : 0);
  }
  return bytes;
}

}  // namespace

LogQueue::LogQueue(LogSink sink, const SharedEnv& env)
    : env_{env}, outlet_{std::make_shared<Outlet>()}, thread_{env, 1} {
  outlet_->sink = std::move(sink);
}

LogQueue::~LogQueue() { thread_.flush(env_->now() + std::chrono::seconds{1}); }

void LogQueue::push(LogRecord record) {
  if (thread_.unfinished() >= most_bytes) {
    ++outlet_->dropped;
    return;
  }
  ++outlet_->waiting;
  const std::size_t bytes = bytes_of(record);
  thread_.submit([outlet = outlet_, record = std::move(record)] { outlet->write(record); }, bytes);
}

void LogQueue::Outlet::write(const LogRecord& record) {
  pass_on(record);
  const bool caught_up = --waiting == 0;
  if (const std::size_t total = dropped; caught_up && total > confessed) {
    pass_on({LogLevel::warning,
             "log records were dropped, as the log did not take them",
             {{"records", total - std::exchange(confessed, total)}}});
  }
}

void LogQueue::Outlet::pass_on(const LogRecord& record) {
  try {
    sink(record);
  } catch (...) {
    ++dropped;
  }
}

}  // namespace onceward::detail
