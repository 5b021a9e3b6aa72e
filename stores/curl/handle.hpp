#pragma once

#include <memory>
#include <mutex>
#include <stop_token>

#include "stores/curl/easy.hpp"

namespace onceward::curl {

/// Posts to one URL on the caller's thread, and keeps the connection.
class Handle : public Easy {
 public:
  explicit Handle(const std::string& url) : Easy{Target{url}} {}

  /// Gives nothing if `timeout` passed or `stop` fired, which closes the connection.
  std::optional<CURLcode> post(const HeaderList& headers, const std::string& body,
                               const std::stop_token& stop, Duration timeout);

 private:
  Multi multi_ = make_multi();
};

/// Keeps lines, each of which owns a `Handle`, between requests: at most as many as there have been
/// requests at once. Thread-safe.
template <class Line>
class Lines {
 public:
  /// Gives what `request` gives for an idle line, or for a new one made from `arguments`.
  template <class Request, class... Arguments>
  auto use(const Request& request, const Arguments&... arguments) {
    std::unique_ptr<Line> line;
    if (const std::scoped_lock lock{mutex_}; !idle_.empty()) {
      line = std::move(idle_.back());
      idle_.pop_back();
    }
    if (!line) line = std::make_unique<Line>(arguments...);
    auto result = request(*line);
    const std::scoped_lock lock{mutex_};
    idle_.push_back(std::move(line));
    return result;
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Line>> idle_;
};

}  // namespace onceward::curl
