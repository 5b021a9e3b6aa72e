#include "connectors/webhook/transport/failures.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace onceward::webhook {
namespace {

Unavailable short_of_files(const std::string& cause) {
  return Unavailable{"cannot send a webhook: " + cause +
                     "; raise the limit on open files, such as systemd's LimitNOFILE, or lower "
                     "`concurrency`"};
}

}  // namespace

std::exception_ptr no_answer(const std::string& cause) {
  return std::make_exception_ptr(Error{"no answer from the endpoint: " + cause});
}

std::exception_ptr aborted() { return no_answer("the deadline passed"); }

Unavailable no_descriptor(int error) {
  return short_of_files("this process can open no descriptor (" +
                        std::generic_category().message(error) + ")");
}

Unavailable no_place() {
  return short_of_files("this process has no descriptor to spare for its connection");
}

Unavailable no_thread() {
  return Unavailable{
      "cannot send a webhook: no thread can be started; raise the process's limit on threads, such "
      "as systemd's TasksMax"};
}

std::exception_ptr failure_in(const curl::Easy& easy, CURLcode code) {
  const std::string cause = easy.describe(code);
  // A lookup and the reading of authorities need descriptors too, but libcurl does not say if that
  // is why they failed.
  if (!easy.was_sent() &&
      (code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_RESOLVE_PROXY ||
       code == CURLE_SSL_CACERT_BADFILE)) {
    std::array<int, 2> pair{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair.data()) != 0) {
      return std::make_exception_ptr(no_descriptor(errno));
    }
    for (const int end : pair) ::close(end);
    if (cause.ends_with("thread failed to start")) return std::make_exception_ptr(no_thread());
  }
  return no_answer(cause);
}

}  // namespace onceward::webhook
