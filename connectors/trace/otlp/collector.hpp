#pragma once

#include <stop_token>

#include "connectors/trace/otlp/record.hpp"
#include "stores/curl/handle.hpp"

namespace onceward::trace {

/// The connection to a collector, for one thread.
class Collector {
 public:
  struct Reply {
    enum class Kind : std::uint8_t {
      accepted,
      refused,      ///< OTLP forbids sending the request again.
      try_again,    ///< The collector is overloaded, or has given no answer.
      unreachable,  ///< The request was not sent.
    };

    Kind kind = Kind::accepted;
    /// Has none of the collector's words, which may quote a header of the request.
    std::string error{};
    std::size_t rejected_spans = 0;  ///< Of a request that was accepted.
    std::optional<Duration> retry_after{};
  };

  /// Throws `InvalidInput` for a bad URL, header or file.
  explicit Collector(const ExporterOptions& options);

  Reply post(const std::string& request, const std::stop_token& stop);

 private:
  static std::size_t receive(char* data, std::size_t size, std::size_t count, void* self);

  Duration timeout_;
  curl::HeaderList headers_;
  std::string response_;
  curl::Handle handle_;
};

}  // namespace onceward::trace
