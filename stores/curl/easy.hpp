#pragma once

#include <curl/curl.h>

#include <array>
#include <memory>
#include <onceward/time.hpp>
#include <optional>
#include <string>
#include <vector>

#include "stores/curl/authorities.hpp"

/// For Onceward's own HTTP clients. Calls throw `Error` if libcurl itself fails.
namespace onceward::curl {

using HeaderList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;
using Multi = std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)>;

/// Only its first call does anything.
void initialise();

void check(CURLcode code);
void check(CURLMcode code);

Multi make_multi();

/// `headers` are lines of `Name: value`.
HeaderList list_of(const std::vector<std::string>& headers);

/// How long a request that has `time_left` may take to connect. libcurl gives each address of a
/// host half of what remains of it.
Duration connect_timeout(Duration time_left);

/// Where requests go.
struct Target {
  explicit Target(std::string text);

  std::string url;
  bool avoids_proxies;
  Authorities authorities = system_authorities();
};

/// libcurl's handle for one request at a time. It verifies TLS, follows no redirect, uses no proxy
/// for loopback, and sends no request twice.
class Easy {
 public:
  explicit Easy(const Target& target);
  Easy(const Easy&) = delete;
  Easy& operator=(const Easy&) = delete;
  ~Easy() = default;

  [[nodiscard]] CURL* get() const { return easy_.get(); }

  template <class Value>
  void set(CURLoption option, Value value) {
    check(curl_easy_setopt(easy_.get(), option, value));
  }

  /// For the servers of later connections, in place of the target's authorities.
  void trust(const Authorities& authorities);

  /// Makes the next request a POST. `headers` and `body` must live until it has ended.
  void prepare_post(const HeaderList& headers, const std::string& body, Duration time_left);

  /// For a callback that comes before a request is sent. Gives false if it has been sent already,
  /// and the callback must then refuse.
  [[nodiscard]] bool may_send();

  /// Of the latest request.
  [[nodiscard]] bool was_sent() const { return sent_; }
  [[nodiscard]] long status() const;
  [[nodiscard]] std::optional<Duration> retry_after() const;
  [[nodiscard]] std::string describe(CURLcode failure) const;

 private:
  static int before_sending(void* self, char* address, char* own_address, int port, int own_port);

  bool lacks_authorities_ = true;
  bool sent_ = false;
  bool resend_refused_ = false;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{nullptr, curl_easy_cleanup};
};

}  // namespace onceward::curl
