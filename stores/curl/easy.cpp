#include "stores/curl/easy.hpp"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <onceward/error.hpp>

#include "stores/curl/loopback.hpp"

namespace onceward::curl {
namespace {

const char* text_or_null(const std::optional<std::string>& text) {
  return text ? text->c_str() : nullptr;
}

}  // namespace

void initialise() {
  static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  check(initialised);
}

void check(CURLcode code) {
  if (code != CURLE_OK) throw Error{std::string{"libcurl failed: "} + curl_easy_strerror(code)};
}

void check(CURLMcode code) {
  if (code != CURLM_OK) throw Error{std::string{"libcurl failed: "} + curl_multi_strerror(code)};
}

Multi make_multi() {
  initialise();
  Multi multi{curl_multi_init(), curl_multi_cleanup};
  if (!multi) throw Error{"libcurl could not make a handle"};
  return multi;
}

HeaderList list_of(const std::vector<std::string>& headers) {
  // Without this, libcurl waits for 100 Continue before it sends a large body.
  HeaderList list{curl_slist_append(nullptr, "Expect:"), curl_slist_free_all};
  for (const std::string& header : headers) {
    if (!list || curl_slist_append(list.get(), header.c_str()) == nullptr) throw std::bad_alloc{};
  }
  return list;
}

// To libcurl, a timeout of zero means five minutes.
Duration connect_timeout(Duration time_left) {
  return std::clamp<Duration>(time_left - time_left / 5, Duration{1}, std::chrono::seconds{15});
}

// libcurl would give a request for loopback to a proxy that the environment names, whose loopback
// is its own.
Target::Target(std::string text)
    : url{std::move(text)}, avoids_proxies{is_loopback(url, std::ifstream{"/etc/hosts"})} {}

Easy::Easy(const Target& target) {
  initialise();
  easy_.reset(curl_easy_init());
  if (!easy_) throw Error{"libcurl could not make a handle"};
  set(CURLOPT_URL, target.url.c_str());
  if (target.avoids_proxies) set(CURLOPT_PROXY, "");
  set(CURLOPT_NOSIGNAL, 1L);
  // Without this, to end a request waits for its name lookup, however long that hangs.
  set(CURLOPT_QUICK_EXIT, 1L);
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  set(CURLOPT_USERAGENT, "Onceward");
  // A proxy's answer to CONNECT must not pass for the server's.
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_ERRORBUFFER, error_.data());
  set(CURLOPT_PREREQFUNCTION, &Easy::before_sending);
  set(CURLOPT_PREREQDATA, this);
  if (target.authorities.empty()) return;
  trust(target.authorities);
  // Not every libcurl can reach a proxy by TLS.
  curl_easy_setopt(get(), CURLOPT_PROXY_CAINFO, text_or_null(target.authorities.file));
  curl_easy_setopt(get(), CURLOPT_PROXY_CAPATH, text_or_null(target.authorities.directory));
}

void Easy::trust(const Authorities& authorities) {
  lacks_authorities_ = authorities.empty();
  set(CURLOPT_CAINFO, text_or_null(authorities.file));
  // Not every TLS library can read a directory.
  curl_easy_setopt(get(), CURLOPT_CAPATH, text_or_null(authorities.directory));
}

void Easy::prepare_post(const HeaderList& headers, const std::string& body, Duration time_left) {
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  set(CURLOPT_POSTFIELDS, body.data());
  set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(connect_timeout(time_left).count()));
  sent_ = false;
  resend_refused_ = false;
  error_.front() = '\0';
}

bool Easy::may_send() {
  resend_refused_ = sent_;
  return !sent_;
}

// When a kept connection ends without a reply, libcurl sends the request again by itself, though
// the server may have acted on it.
int Easy::before_sending(void* self, char* /*address*/, char* /*own_address*/, int /*port*/,
                         int /*own_port*/) {
  Easy& easy = *static_cast<Easy*>(self);
  if (!easy.may_send()) return CURL_PREREQFUNC_ABORT;
  easy.sent_ = true;
  return CURL_PREREQFUNC_OK;
}

long Easy::status() const {
  long status = 0;
  curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &status);
  return status;
}

std::optional<Duration> Easy::retry_after() const {
  curl_off_t delay_s = 0;
  curl_easy_getinfo(easy_.get(), CURLINFO_RETRY_AFTER, &delay_s);
  if (delay_s <= 0) return std::nullopt;
  return std::chrono::seconds{std::min<curl_off_t>(delay_s, INT32_MAX)};
}

std::string Easy::describe(CURLcode failure) const {
  if (resend_refused_) return "the connection was closed before the reply";
  if (failure == CURLE_SSL_CACERT_BADFILE && lacks_authorities_) {
    return "this machine has no trust store to verify TLS with; install its package "
           "ca-certificates, or set SSL_CERT_FILE to a PEM file of authorities";
  }
  return error_.front() != '\0' ? error_.data() : curl_easy_strerror(failure);
}

}  // namespace onceward::curl
