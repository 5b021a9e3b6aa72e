#include "client.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <onceward/error.hpp>

#include "../http/exchange.hpp"

namespace onceward::cli::webhook {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::size_t most_reply_bytes = std::size_t{64} * 1024;
constexpr std::size_t kept_reply_bytes = 1024;
/// The status decides. The body is read only for a failure's text, and to keep the connection.
constexpr Duration body_wait = 250ms;
/// libcurl ends a wait sooner for its own timers, as does a request to stop.
constexpr Duration longest_wait = 1s;

template <auto release>
struct Release {
  template <class Handle>
  void operator()(Handle* handle) const {
    release(handle);
  }
};

using HeaderList = std::unique_ptr<curl_slist, Release<curl_slist_free_all>>;

HeaderList list_of(const std::vector<std::string>& headers) {
  // Without this, libcurl waits for 100 Continue before it sends a large body.
  HeaderList list{curl_slist_append(nullptr, "Expect:")};
  for (const std::string& header : headers) {
    if (!list || curl_slist_append(list.get(), header.c_str()) == nullptr) throw std::bad_alloc{};
  }
  return list;
}

void check(CURLMcode code) {
  if (code != CURLM_OK) throw Error{std::string{"libcurl failed: "} + curl_multi_strerror(code)};
}

void check(CURLcode code) {
  if (code != CURLE_OK) throw Error{std::string{"libcurl failed: "} + curl_easy_strerror(code)};
}

}  // namespace

void check_url(const std::string& url) {
  const std::string lower = http::lower_case(url);
  if (!lower.starts_with("http://") && !lower.starts_with("https://")) {
    throw InvalidInput{R"("url" must start with https:// or http://)"};
  }
  const std::unique_ptr<CURLU, Release<curl_url_cleanup>> parsed{curl_url()};
  const CURLUcode code = curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0);
  if (code != CURLUE_OK) {
    throw InvalidInput{std::string{R"("url" is not a valid URL: )"} + curl_url_strerror(code)};
  }
}

/// One request at a time, and the connection that it leaves open. It uses libcurl's multi
/// interface because only that can be woken when the deadline passes.
class Client::Line {
 public:
  Line(const std::string& url, const std::optional<std::string>& ca_file) {
    if (!multi_ || !easy_) throw Error{"libcurl could not make a handle"};
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    set(CURLOPT_USERAGENT, "Onceward");
    // A proxy's answer to CONNECT must not pass for the endpoint's.
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(CURLOPT_HEADERFUNCTION, &Line::on_header);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &Line::on_body);
    set(CURLOPT_WRITEDATA, this);
    if (ca_file) {
      set(CURLOPT_CAINFO, ca_file->c_str());
      set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    }
  }
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;
  ~Line() = default;

  Answer post(const std::vector<std::string>& headers, const std::string& body,
              const std::stop_token& stop) {
    const HeaderList list = list_of(headers);
    set(CURLOPT_HTTPHEADER, list.get());
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
    set(CURLOPT_POSTFIELDS, body.data());
    answer_ = {};
    read_bytes_ = 0;
    body_due_ = Clock::time_point::max();
    error_.front() = '\0';

    const std::optional<CURLcode> result = transfer(stop);
    if (answer_.status == 0) throw Error{"no answer from the endpoint: " + cause_of(result)};
    curl_off_t delay_s = 0;
    check(curl_easy_getinfo(easy_.get(), CURLINFO_RETRY_AFTER, &delay_s));
    if (delay_s > 0) {
      answer_.retry_after = std::chrono::seconds{std::min<curl_off_t>(delay_s, INT32_MAX)};
    }
    return std::move(answer_);
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    check(curl_easy_setopt(easy_.get(), option, value));
  }

  /// Gives nothing if it was cut short, which closes the connection.
  std::optional<CURLcode> transfer(const std::stop_token& stop) {
    check(curl_multi_add_handle(multi_.get(), easy_.get()));
    const auto remove = [this](CURL* easy) { curl_multi_remove_handle(multi_.get(), easy); };
    const std::unique_ptr<CURL, decltype(remove)> added{easy_.get(), remove};
    const std::stop_callback wake{stop, [this] { curl_multi_wakeup(multi_.get()); }};
    while (!stop.stop_requested()) {
      int count = 0;
      check(curl_multi_perform(multi_.get(), &count));
      if (const CURLMsg* done = curl_multi_info_read(multi_.get(), &count)) {
        return done->data.result;
      }
      const auto left = std::chrono::ceil<Duration>(body_due_ - Clock::now());
      if (left <= Duration::zero()) break;
      const auto wait_ms = static_cast<int>(std::min(left, longest_wait).count());
      check(curl_multi_poll(multi_.get(), nullptr, 0, wait_ms, nullptr));
    }
    return std::nullopt;
  }

  [[nodiscard]] std::string cause_of(std::optional<CURLcode> result) const {
    if (!result) return "the deadline passed";
    if (read_bytes_ > most_reply_bytes) return "its headers are over the limit of 64 KiB";
    if (*result == CURLE_OK) return "its headers were cut short";
    return error_.front() != '\0' ? error_.data() : curl_easy_strerror(*result);
  }

  /// What a callback returns: anything but `bytes` ends the transfer.
  std::size_t admit(std::size_t bytes) {
    read_bytes_ += bytes;
    return read_bytes_ <= most_reply_bytes ? bytes : 0;
  }

  static std::size_t on_header(char* data, std::size_t /*one*/, std::size_t bytes, void* self) {
    Line& line = *static_cast<Line*>(self);
    if (line.answer_.status == 0 && http::trimmed({data, bytes}).empty()) {
      long status = 0;
      curl_easy_getinfo(line.easy_.get(), CURLINFO_RESPONSE_CODE, &status);
      if (status >= 200) {
        line.answer_.status = status;
        line.body_due_ = Clock::now() + body_wait;
      }
    }
    return line.admit(bytes);
  }

  static std::size_t on_body(char* data, std::size_t /*one*/, std::size_t bytes, void* self) {
    Line& line = *static_cast<Line*>(self);
    std::string& start = line.answer_.start;
    start.append(data, std::min(bytes, kept_reply_bytes - start.size()));
    return line.admit(bytes);
  }

  std::array<char, CURL_ERROR_SIZE> error_{};
  Answer answer_;
  std::size_t read_bytes_ = 0;
  Clock::time_point body_due_;
  std::unique_ptr<CURLM, Release<curl_multi_cleanup>> multi_{curl_multi_init()};
  std::unique_ptr<CURL, Release<curl_easy_cleanup>> easy_{curl_easy_init()};
};

Client::Client(std::string url, std::optional<std::string> ca_file)
    : url_{std::move(url)}, ca_file_{std::move(ca_file)} {
  static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  check(initialised);
}

Client::~Client() = default;

Answer Client::post(const std::vector<std::string>& headers, const std::string& body,
                    const std::stop_token& stop) {
  std::unique_ptr<Line> line = take_line();
  Answer answer = line->post(headers, body, stop);
  const std::scoped_lock lock{mutex_};
  idle_.push_back(std::move(line));
  return answer;
}

std::unique_ptr<Client::Line> Client::take_line() {
  if (const std::scoped_lock lock{mutex_}; !idle_.empty()) {
    std::unique_ptr<Line> line = std::move(idle_.back());
    idle_.pop_back();
    return line;
  }
  return std::make_unique<Line>(url_, ca_file_);
}

}  // namespace onceward::cli::webhook
