#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tests/cli/cli_outbox.hpp"
#include "tests/support/http.hpp"

#define ON_ALL_STORES(kind) ON_STORES(kind, StoreKind::sqlite, StoreKind::postgres, StoreKind::d1)

/// A worker with an inbox, and the senders that post to it.
namespace onceward::test {

/// What the variables TOKEN, PLAIN, SECRET and OLD_SECRET hold for every worker here.
inline const std::string token = "the-token";
inline const std::string plain_secret = "It's a Secret to Everybody";
inline const std::string secret = "whsec_bmV3IGtleSBvZiB0aGUgdGVzdHMsIDMyIGJ5dGVzISE=";
inline const std::string old_secret =
    "whsec_b2xkIGtleSBvZiB0aGUgdGVzdHM";  ///< Without its padding.
/// The last two, decoded.
inline const std::string key = "new key of the tests, 32 bytes!!";
inline const std::string old_key = "old key of the tests";

/// Those variables, ROTATING with both secrets, and no proxy.
ProcessOptions with_secrets();

/// An `[inbox]` table, whose further keys can follow.
std::string inbox_on(Port port = Port{0});

/// One source of each type, named after it. Further keys go to `token`.
extern const std::string all_sources;

/// A subscriber for all tags. Further keys can follow.
std::string webhook_to(const std::string& url, const std::string& secret_env = "SECRET",
                       const std::string& name = "crm");

/// A database, and a worker that runs `file` on it.
class Inbox : public CliOutbox {
 public:
  /// Returns when the worker is at work.
  explicit Inbox(StoreKind kind, const std::string& file = inbox_on() + all_sources);

  void start();
  void kill();

  [[nodiscard]] HttpResponse send(const HttpRequest& request) const { return fetch(port, request); }

  /// A column of the event that an answer names.
  [[nodiscard]] std::string stored(const HttpResponse& answer, const std::string& column) const;

  std::optional<Process> process;
  Port port{};

 private:
  Words command_;
};

/// A request for `POST /events` with the token.
HttpRequest to_events(std::string body, HttpHeaders headers = {});

/// `{"tag":"counted","payload":n}`.
std::string numbered(int n);

std::int64_t now_s();

// These sign as each sender documents it, with none of the program's code.
HttpRequest from_github(const std::string& type, const std::string& delivery, std::string body);
HttpRequest from_stripe(std::string body, std::int64_t time_s = now_s(),
                        const std::string& signing_secret = secret);
HttpRequest from_standard(const std::string& id, std::string body, std::int64_t time_s = now_s(),
                          const std::string& signing_key = key);
HttpRequest from_token(std::string body);

/// A CloudEvent of the type `seen` as JSON. `rest` is further members, after a comma.
std::string cloudevent(const std::string& source, const std::string& id, const std::string& rest);
HttpRequest structured(std::string body, const std::string& format = "+json");
/// The same in binary mode, from the source `/a b`. `type` is the data's, or empty.
HttpRequest binary_cloudevent(const std::string& id, const std::string& type, std::string data);

HttpRequest with_header(HttpRequest request, const std::string& name, const std::string& value);

/// Sends the start of a request and waits. It tries again if the server gave up before it began.
HttpResponse answer_to_half(Port port, const std::string& bytes);

/// Checks for `application/problem+json` with that status, whose detail holds `cause`.
void check_problem(const HttpResponse& response, int status, const std::string& cause);

}  // namespace onceward::test
