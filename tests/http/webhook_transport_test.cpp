// What webhooks cost in threads and descriptors, and how they fare on a bad network.

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "endpoint.hpp"

namespace onceward::test {
namespace {

/// An endpoint that answers nothing until it is told to.
class Holding {
 public:
  [[nodiscard]] std::string url() const { return "http://" + server_.endpoint().str(); }

  /// Answers the requests that it holds, and each later one at once.
  void let_go() const {
    let_go_.add();
    for (const http::Reply& reply : held.entries()) reply({});
  }

  Journal<http::Reply> held;

 private:
  Counter let_go_;
  http::Server server_{{},
                       {.handle =
                            [this](const http::Request&, const http::Reply& reply) {
                              held.add(reply);
                              if (let_go_.count() > 0) reply({});
                            },
                        .limits = {.connections = 500, .answer_timeout = patience}}};
};

/// An endpoint whose connections the test works by hand.
class Bare {
 public:
  [[nodiscard]] std::string url() const { return url_at(listener_.port()); }

  [[nodiscard]] bool is_called() const {
    pollfd caller{listener_.fd(), POLLIN, 0};
    return ::poll(&caller, 1, 0) == 1;
  }

  void accept() {
    REQUIRE(eventually([this] { return is_called(); }));
    connection_ = listener_.accept();
  }

  void read_request() const {
    std::string request;
    REQUIRE(eventually([&] {
      std::array<char, 4096> bytes{};
      const ssize_t got = ::recv(connection_.fd(), bytes.data(), bytes.size(), MSG_DONTWAIT);
      request.append(bytes.data(), std::max<ssize_t>(got, 0));
      return request.ends_with('}');
    }));
  }

  void answer() const {
    const std::string_view answer = "HTTP/1.1 204 No Content\r\n\r\n";
    ::send(connection_.fd(), answer.data(), answer.size(), MSG_NOSIGNAL);
  }

  void hang_up() { connection_ = {}; }

 private:
  Socket listener_ = Socket::listen();
  Socket connection_;
};

std::string many_webhooks(int count, const std::string& url, const std::string& keys) {
  std::string file;
  for (const std::string& number : numbers(count)) {
    file += webhook_to(url, "SECRET", "s" + number) + keys + "\n";
  }
  return file;
}

Words with_open_files(const std::string& limits, Words command) {
  command.insert(command.begin(), {"prlimit", "--nofile=" + limits});
  return command;
}

ProcessOptions on_bad_network() {
  ProcessOptions options = with_secrets();
  options.env["LD_PRELOAD"] = ONCEWARD_BAD_NETWORK;
  options.env["ASAN_OPTIONS"] = "verify_asan_link_order=0";
  return options;
}

std::string named(const std::string& host, std::string url) {
  constexpr std::string_view address = "127.0.0.1";
  return url.replace(url.find(address), address.size(), host);
}

const std::string sent_at_first_attempt = "processed_at IS NOT NULL AND attempts = 1";

TEST_CASE("200 webhook subscribers wait for their endpoints on under 40 threads") {
  ON_STORES(kind, StoreKind::sqlite, StoreKind::postgres);
  const CliOutbox outbox{kind};
  const Holding endpoint;
  outbox.append({"a"});
  const Process worker{
      outbox.worker(many_webhooks(200, named("crm.test", endpoint.url()), "timeout = '1h'")),
      on_bad_network()};
  REQUIRE(endpoint.held.reaches(200));
  CHECK(thread_count(worker.pid()) < 40);
  endpoint.let_go();
  CHECK(eventually([&] { return outbox.rows(sent_at_first_attempt) == 200; }));
}

TEST_CASE("a worker raises its soft limit on open files") {
  const CliOutbox outbox{StoreKind::sqlite};
  const Holding endpoint;
  outbox.append_file(numbered_events(300));
  const Process worker{
      with_open_files("64:1000", outbox.worker(webhook_to(endpoint.url()) + "concurrency = 200")),
      with_secrets()};
  CHECK(endpoint.held.reaches(200));
}

TEST_CASE("webhooks that outnumber the descriptors take turns, and use no attempt for that") {
  ON_STORES(kind, StoreKind::sqlite, StoreKind::postgres);
  const CliOutbox outbox{kind};
  const Holding endpoint;
  outbox.append_file(numbered_events(10));
  const Process worker{
      with_open_files("128", outbox.worker(many_webhooks(50, endpoint.url(), "timeout = '1h'"))),
      with_secrets()};
  REQUIRE(eventually([&] { return outbox.rows("attempts = 1") > 128; }));
  REQUIRE(endpoint.held.reaches(32));
  CHECK(endpoint.held.size() <= 64);
  endpoint.let_go();
  CHECK(eventually([&] { return outbox.rows(sent_at_first_attempt) == 500; }));
}

TEST_CASE("a webhook that can open no descriptor says so, and uses no attempt") {
  const CliOutbox outbox{StoreKind::sqlite};
  const Endpoint endpoint;
  const TempDir files;
  const std::string mark = files.write("mark", "");
  ProcessOptions options = on_bad_network();
  options.env["NO_SOCKETS"] = mark;
  outbox.append({"a"});
  const Process worker{outbox.worker(webhook_to(endpoint.url()) + "max_attempts = 1"), options};
  CHECK(eventually([&] { return contains("can open no descriptor").match(worker.err()); }));
  std::filesystem::remove(mark);
  CHECK(eventually([&] { return outbox.rows(sent_at_first_attempt) == 1; }));
}

TEST_CASE("a lookup that hangs fails the attempt by its name, and holds up nothing else") {
  const CliOutbox outbox{StoreKind::sqlite};
  const Endpoint healthy;
  outbox.append_file(numbered_events(50));
  Process worker{outbox.worker(webhook_to(named("hangs.test", healthy.url())) +
                               "max_attempts = 1\nconcurrency = 50\n" +
                               webhook_to(named("erp.test", healthy.url()), "SECRET", "erp")),
                 on_bad_network()};
  CHECK(healthy.requests.reaches(50));
  CHECK(thread_count(worker.pid()) < 40);
  CHECK(eventually([&] { return outbox.rows("failed_at IS NOT NULL") == 50; }));
  CHECK(outbox.rows("last_error LIKE '%the DNS lookup for hangs.test:%'") == 50);
  worker.signal(SIGTERM);
  const Finished finished = worker.wait();
  INFO(finished.err);
  CHECK(finished.status == 0);
}

TEST_CASE("if an endpoint's first address is silent or refuses, the same attempt tries the next") {
  const CliOutbox outbox{StoreKind::sqlite};
  const Endpoint endpoint;
  // A listener whose queue is full drops what comes.
  const Socket deaf = Socket::reserve();
  const bool is_silent = GENERATE(true, false);
  if (is_silent) REQUIRE(::listen(deaf.fd(), 0) == 0);
  const Socket queued = Socket::connect(deaf.port());
  ProcessOptions options = on_bad_network();
  options.env["FIRST_PORT"] = std::to_string(static_cast<int>(deaf.port()));
  outbox.append({"a"});
  const std::string file =
      outbox.config(webhook_to(named(is_silent ? "two.test" : "four.test", endpoint.url())));
  INFO(outbox.run({"work", "--once", "--config", file}, options).err);
  CHECK(outbox.rows(sent_at_first_attempt) == 1);
  CHECK(endpoint.requests.size() == 1);
}

TEST_CASE("webhooks reuse a connection") {
  const CliOutbox outbox{StoreKind::sqlite};
  Bare endpoint;
  outbox.append_file(numbered_events(5));
  const Process worker{outbox.worker(webhook_to(endpoint.url()) + "concurrency = 1"),
                       with_secrets()};
  endpoint.accept();
  for (int n = 0; n < 5; ++n) {
    endpoint.read_request();
    endpoint.answer();
  }
  CHECK(eventually([&] { return outbox.rows(sent_at_first_attempt) == 5; }));
}

TEST_CASE("a request that a reused connection took and never answered is a failed attempt") {
  const CliOutbox outbox{StoreKind::sqlite};
  Bare endpoint;
  outbox.append_file(numbered_events(2));
  const Process worker{
      outbox.worker(webhook_to(endpoint.url()) + "concurrency = 1\nmax_attempts = 1"),
      with_secrets()};
  endpoint.accept();
  endpoint.read_request();
  endpoint.answer();
  endpoint.read_request();
  endpoint.hang_up();
  CHECK(eventually([&] { return outbox.rows("failed_at IS NOT NULL") == 1; }));
  CHECK(outbox.rows("last_error LIKE '%the connection was closed before the reply'") == 1);
  CHECK_FALSE(endpoint.is_called());
}

}  // namespace
}  // namespace onceward::test
