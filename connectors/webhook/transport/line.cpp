#include "connectors/webhook/transport/line.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "connectors/http/text.hpp"
#include "connectors/webhook/transport/failures.hpp"

namespace onceward::webhook {
namespace {

constexpr std::size_t most_reply_bytes = std::size_t{64} * 1024;
constexpr std::size_t kept_reply_bytes = 1024;
/// After this time, a new connection reads the file of authorities again.
constexpr std::chrono::seconds authorities_kept{60};

}  // namespace

Line::Line(const curl::Target& target, const std::optional<std::string>& ca_file, Sockets& sockets)
    : sockets_{&sockets},
      authorities_{ca_file ? curl::Authorities{.file = ca_file} : target.authorities},
      easy_{target} {
  // Each request has a connection to itself, which is closed if the request is aborted.
  easy_.set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  easy_.set(CURLOPT_RESOLVER_START_FUNCTION, &Line::on_lookup);
  easy_.set(CURLOPT_RESOLVER_START_DATA, this);
  easy_.set(CURLOPT_OPENSOCKETFUNCTION, &Line::on_open);
  easy_.set(CURLOPT_OPENSOCKETDATA, this);
  easy_.set(CURLOPT_CLOSESOCKETFUNCTION, &Sockets::on_close);
  easy_.set(CURLOPT_CLOSESOCKETDATA, sockets_);
  easy_.set(CURLOPT_HEADERFUNCTION, &Line::on_header);
  easy_.set(CURLOPT_HEADERDATA, this);
  easy_.set(CURLOPT_WRITEFUNCTION, &Line::on_body);
  easy_.set(CURLOPT_WRITEDATA, this);
  // Not every TLS library has this option, and one that lacks it keeps nothing.
  curl_easy_setopt(handle(), CURLOPT_CA_CACHE_TIMEOUT, static_cast<long>(authorities_kept.count()));
  // Given both a bundle and a directory, libcurl parses the whole bundle for each new connection,
  // while every other request waits. Given the bundle alone, it keeps what it has parsed.
  if (authorities_.file) easy_.trust({.file = authorities_.file});
}

// If the directory fails too, the next request begins with the bundle again.
bool Line::turn_to_other_authorities(CURLcode code) {
  if (code != CURLE_PEER_FAILED_VERIFICATION || !authorities_.file || !authorities_.directory) {
    return false;
  }
  trusts_directory_ = !trusts_directory_;
  easy_.trust(trusts_directory_ ? curl::Authorities{.directory = authorities_.directory}
                                : curl::Authorities{.file = authorities_.file});
  return trusts_directory_;
}

void Line::prepare(const Post& post, Unresolved unresolved, std::function<void()> on_status) {
  progress_ = {unresolved, std::move(on_status)};
  easy_.prepare_post(post.headers, post.body, post.time_left());
}

Result Line::take_result(std::optional<CURLcode> code) {
  if (progress_.answer.status == 0) return failure_of(code);
  progress_.answer.retry_after = easy_.retry_after();
  return std::move(progress_.answer);
}

std::exception_ptr Line::failure_of(std::optional<CURLcode> code) const {
  if (!code) return aborted();
  if (progress_.shortage != 0 && *code == CURLE_COULDNT_CONNECT) {
    return std::make_exception_ptr(no_descriptor(progress_.shortage));
  }
  if (progress_.read_bytes > most_reply_bytes) {
    return no_answer("its headers are over the limit of 64 KiB");
  }
  if (*code == CURLE_OK) return no_answer("its headers were cut short");
  return failure_in(easy_, *code);
}

// What a callback returns: anything but `bytes` ends the transfer.
std::size_t Line::admit(std::size_t bytes) {
  progress_.read_bytes += bytes;
  return progress_.read_bytes <= most_reply_bytes ? bytes : 0;
}

// Anything but 0 ends the transfer.
int Line::on_lookup(void* /*resolver*/, void* /*reserved*/, void* self) {
  Line& line = *static_cast<Line*>(self);
  if (!line.easy_.may_send()) return 1;
  line.progress_.needs_lookup = line.progress_.unresolved == Unresolved::gives_up;
  return line.progress_.needs_lookup ? 1 : 0;
}

curl_socket_t Line::on_open(void* self, curlsocktype /*purpose*/, curl_sockaddr* address) {
  Line& line = *static_cast<Line*>(self);
  if (!line.easy_.may_send()) return CURL_SOCKET_BAD;
  const curl_socket_t socket = line.sockets_->open(*address);
  if (socket == CURL_SOCKET_BAD && (errno == EMFILE || errno == ENFILE)) {
    line.progress_.shortage = errno;
  }
  return socket;
}

std::size_t Line::on_header(char* data, std::size_t /*one*/, std::size_t bytes, void* self) {
  Line& line = *static_cast<Line*>(self);
  if (line.progress_.answer.status == 0 && http::trimmed({data, bytes}).empty()) {
    if (const long status = line.easy_.status(); status >= 200) {
      line.progress_.answer.status = status;
      line.progress_.on_status();
    }
  }
  return line.admit(bytes);
}

std::size_t Line::on_body(char* data, std::size_t /*one*/, std::size_t bytes, void* self) {
  Line& line = *static_cast<Line*>(self);
  std::string& start = line.progress_.answer.start;
  start.append(data, std::min(bytes, kept_reply_bytes - start.size()));
  return line.admit(bytes);
}

}  // namespace onceward::webhook
