#include <spdlog/fmt/chrono.h>

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <limits>
#include <onceward/error.hpp>
#include <onceward/http.hpp>
#include <set>

#include "connectors/http/exchange.hpp"
#include "connectors/http/server/body_limit.hpp"
#include "connectors/http/server/budget.hpp"
#include "connectors/http/server/dispatcher.hpp"
#include "connectors/http/server/refusals.hpp"
#include "connectors/http/text.hpp"
#include "connectors/http/threads.hpp"

namespace onceward::http {

struct Framing {
  bool keep_alive = false;
  bool with_body = true;
};

namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using ErrorCode = boost::system::error_code;
using Tcp = asio::ip::tcp;
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<Tcp, Executor>;

/// One timer looks at every deadline, as a timer for each would cost system calls on each request.
constexpr Duration sweep_interval = 100ms;
/// Closing with input unread resets the connection, and the client may then lose the response.
constexpr Duration linger_time = 5s;
/// When the server is full, a client that has sent no headers for this long gives up its place.
constexpr Duration tenure = 1s;
constexpr std::size_t most_refused_connections = 64;
/// Beast throws for a header of 64 KiB.
constexpr std::size_t most_header_bytes = 60'000;
constexpr std::size_t read_bytes = std::size_t{16} * 1024;
constexpr std::size_t request_overhead_bytes = 1024;

using Message = beast::http::response<beast::http::string_body>;

void check(const Service& service) {
  if (!service.handle || service.threads < 0 || service.limits.connections == 0) {
    throw InvalidInput{"a service needs a handle, 0 or more threads, and 1 or more connections"};
  }
  if (service.limits.header_bytes > most_header_bytes) {
    throw InvalidInput{fmt::format("a service's header_bytes is {}; give it at most {}",
                                   service.limits.header_bytes, most_header_bytes)};
  }
}

bool can_be_written(const Response& response) {
  const auto fits = [](std::string_view text) {
    return text.size() < most_header_bytes && fits_header(text);
  };
  return response.status >= 200 && response.status < 600 && fits(response.content_type) &&
         std::ranges::all_of(
             response.headers,
             [&](const Header& header) { return fits(header.name) && fits(header.value); });
}

Message message_of(Response response, Framing framing) {
  if (!can_be_written(response))
    response = problem(
        500,
        "the response has a bad status, or a header that is too long or has a control character");
  Message message;
  message.result(response.status);
  message.set("Date", fmt::format("{:%a, %d %b %Y %T} GMT", fmt::gmtime(std::time(nullptr))));
  message.set("Connection", framing.keep_alive ? "keep-alive" : "close");
  if (!response.content_type.empty()) message.set("Content-Type", response.content_type);
  for (const Header& header : response.headers) message.insert(header.name, header.value);
  if (response.status == 204 || response.status == 304) return message;
  message.content_length(response.body.size());
  if (framing.with_body) message.body() = std::move(response.body);
  return message;
}

}  // namespace

class Connection;

/// What a server's connections share. Only the server's thread uses it.
struct Site {
  /// Shared, as a `Reply` may post to it after the server has gone.
  std::shared_ptr<asio::io_context> io;
  Limits limits;
  std::shared_ptr<Budget> budget;
  Dispatcher dispatcher;
  std::set<std::shared_ptr<Connection>> connections{};
  bool stopping = false;
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Site& site, Socket socket) : site_{&site}, socket_{std::move(socket)} {}

  void await_request() {
    const Limits& limits = site_->limits;
    enter(Phase::idle, turn_ == 0 ? limits.client_timeout : limits.idle_timeout);
    awaited_since_ = Clock::now();
    parser_.emplace();
    parser_->header_limit(static_cast<std::uint32_t>(limits.header_bytes));
    // The limit depends on the headers, so `screen` sets it.
    parser_->body_limit(std::numeric_limits<std::uint64_t>::max());
    request_ = {};
    framing_ = {};
    header_bytes_ = 0;
    parse();
  }

  /// Answers, and ends the connection, whose input can no longer be told apart.
  void refuse(const Response& response) {
    framing_.keep_alive = false;
    respond(response);
  }

  void check_deadline(Clock::time_point now) {
    if (now < deadline_) return;
    if (phase_ == Phase::reading) {
      ErrorCode ignored;
      std::ignore = socket_.cancel(ignored);
      refuse(own(refusal::slow_client(site_->limits)));
    } else if (phase_ == Phase::handling) {
      refuse(refusal::slow_handler(site_->limits));
    } else {
      close();
    }
  }

  [[nodiscard]] bool at_rest() const { return phase_ == Phase::idle || phase_ == Phase::lingering; }

  /// Since when it has been waiting for a request's headers, and otherwise the end of time.
  [[nodiscard]] Clock::time_point awaited_since() const {
    return parser_ && !parser_->is_header_done() ? awaited_since_ : Clock::time_point::max();
  }

  void close() {
    phase_ = Phase::closed;
    ErrorCode ignored;
    std::ignore = socket_.close(ignored);
    site_->connections.erase(shared_from_this());
    if (site_->stopping && site_->connections.empty()) site_->io->stop();
  }

 private:
  enum class Phase { idle, reading, handling, writing, lingering, closed };

  void enter(Phase phase, Duration limit) {
    phase_ = phase;
    deadline_ = Clock::now() + limit;
  }

  /// The callback of an operation: it goes on with `next`, unless a deadline has overtaken it.
  template <class Fn>
  auto then(Fn next) {
    return [self = shared_from_this(), phase = phase_, next](ErrorCode error, std::size_t bytes) {
      if (self->phase_ != phase) return;
      error ? self->close() : next(bytes);
    };
  }

  void read() {
    socket_.async_read_some(input_.prepare(read_bytes), then([this](std::size_t bytes) {
                              input_.commit(bytes);
                              parse();
                            }));
  }

  void parse() {
    while (input_.size() > 0) {
      if (phase_ == Phase::idle) {
        // Some clients end a body with a line break, and would take a 400 for their next answer.
        if (const char next = *static_cast<const char*>(input_.data().data());
            next == '\r' || next == '\n') {
          input_.consume(1);
          continue;
        }
        enter(Phase::reading, site_->limits.client_timeout);
        reservation_ = std::make_shared<Reservation>(site_->budget);
      }
      const bool in_headers = !parser_->is_header_done();
      ErrorCode error;
      const std::size_t used = parser_->put(input_.data(), error);
      input_.consume(used);
      if (in_headers) header_bytes_ += used;
      if (const auto fault = check(error, used)) return refuse(own(*fault));
      const bool headers_ended = in_headers && parser_->is_header_done();
      if (const auto refused = headers_ended ? screen() : std::nullopt) return refuse(*refused);
      if (parser_->is_done()) return handle();
      if (headers_ended && expects_continue()) return write_continue();
      if (error) break;
    }
    read();
  }

  std::optional<Response> check(ErrorCode error, std::size_t used_bytes) {
    const Limits& limits = site_->limits;
    const bool incomplete = error == beast::http::error::need_more;
    if (error == beast::http::error::body_limit) return refusal::long_body(limits);
    // Beast sets no limit on a chunk's own header, or on trailers.
    if (error == beast::http::error::header_limit || header_bytes_ > limits.header_bytes ||
        (incomplete && input_.size() > limits.header_bytes)) {
      return refusal::long_headers(limits);
    }
    if (error && !incomplete) return refusal::malformed(error.message());
    // Bytes count as they arrive, so that a client cannot hold memory by only announcing a body.
    if (!reservation_->take(used_bytes)) return refusal::no_memory(limits);
    return std::nullopt;
  }

  /// A refusal that is the server's, and not the service's.
  [[nodiscard]] Response own(Response refusal) const {
    if (request_.method.empty()) return refusal;
    return reported(site_->dispatcher.service(), request_, std::move(refusal));
  }

  void read_head() {
    const auto& message = parser_->get();
    const std::string target{message.target()};
    const std::size_t mark = target.find('?');
    request_.method = std::string{message.method_string()};
    request_.path = target.substr(0, mark);
    if (mark != std::string::npos) request_.query = target.substr(mark + 1);
    for (const auto& field : message) {
      request_.headers.push_back(
          {lower_case({field.name_string().data(), field.name_string().size()}),
           std::string{field.value()}});
    }
    framing_ = {.keep_alive = parser_->keep_alive(), .with_body = request_.method != "HEAD"};
  }

  std::optional<Response> screen() {
    read_head();
    const std::size_t most_bytes = most_body_bytes(site_->dispatcher.service(), request_);
    if (parser_->content_length().value_or(0) > most_bytes)
      return own(refusal::long_body(site_->limits));
    parser_->body_limit(most_bytes);
    if (const auto coding = request_.header("transfer-encoding");
        coding && (!parser_->chunked() || lower_case(*coding) != "chunked")) {
      return own(refusal::malformed("the only Transfer-Encoding that is understood is chunked"));
    }
    if (auto refused = site_->dispatcher.screen(request_)) return refused;
    if (reservation_->take(request_overhead_bytes) &&
        reservation_->has_room_for(parser_->content_length().value_or(0))) {
      return std::nullopt;
    }
    return own(refusal::no_memory(site_->limits));
  }

  [[nodiscard]] bool expects_continue() const {
    return parser_->get().version() == 11 &&
           lower_case(request_.header("expect").value_or("")) == "100-continue";
  }

  void write_continue() {
    static constexpr std::string_view interim = "HTTP/1.1 100 Continue\r\n\r\n";
    asio::async_write(socket_, asio::buffer(interim), then([this](std::size_t) { parse(); }));
  }

  void handle() {
    request_.body = std::move(parser_->get().body());
    if (has_long_body(site_->dispatcher.service(), request_)) {
      std::string{}.swap(request_.body);
      return refuse(own(refusal::long_body(site_->limits)));
    }
    enter(Phase::handling, site_->limits.answer_timeout);
    site_->dispatcher.handle(
        std::move(request_), [io = site_->io, reservation = std::move(reservation_),
                              weak = weak_from_this(), turn = ++turn_](Response response) {
          asio::post(*io, [weak, turn, response = std::move(response)] {
            const auto self = weak.lock();
            if (self && self->turn_ == turn && self->phase_ == Phase::handling) {
              self->respond(response);
            }
          });
        });
  }

  void respond(const Response& response) {
    enter(Phase::writing, site_->limits.client_timeout);
    const bool all_read = parser_ && parser_->is_done() && input_.size() == 0;
    parser_.reset();
    reservation_.reset();
    framing_.keep_alive = framing_.keep_alive && !site_->stopping;
    output_ = message_of(response, framing_);
    beast::http::async_write(socket_, *output_, then([this, all_read](std::size_t) {
                               output_.reset();
                               if (site_->stopping || (!framing_.keep_alive && all_read))
                                 return close();
                               framing_.keep_alive ? await_request() : linger();
                             }));
  }

  void linger() {
    enter(Phase::lingering, linger_time);
    ErrorCode ignored;
    std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
    discard();
  }

  void discard() {
    input_.clear();
    socket_.async_read_some(input_.prepare(read_bytes), then([this](std::size_t) { discard(); }));
  }

  Site* site_;
  Socket socket_;
  Phase phase_ = Phase::idle;
  Clock::time_point deadline_;
  Clock::time_point awaited_since_;
  beast::flat_buffer input_;
  std::optional<beast::http::request_parser<beast::http::string_body>> parser_;
  std::size_t header_bytes_ = 0;
  std::shared_ptr<Reservation> reservation_;
  Request request_;
  /// Counts requests, so that a second reply to one is not taken for the answer to the next.
  std::uint64_t turn_ = 0;
  Framing framing_;
  std::optional<Message> output_;
};

struct Server::State {
  State(Endpoint where, const Service& service)
      : site{std::make_shared<asio::io_context>(1), service.limits,
             std::make_shared<Budget>(service.limits.in_flight_bytes), Dispatcher{service}},
        acceptor{*site.io, {asio::ip::make_address(where.ip), where.port}},
        sweeper{*site.io},
        endpoint{std::move(where.ip), acceptor.local_endpoint().port()} {
    accept();
    thread = std::move(start_threads(1, "to listen", [this](int) { site.io->run(); }).front());
  }

  void accept() {
    accepting = true;
    acceptor.async_accept([this](ErrorCode error, Socket socket) {
      accepting = false;
      if (site.stopping) return;
      // After an error, such as having no descriptor left, the next sweep tries again.
      if (!error) {
        admit(std::move(socket));
        accept();
      }
      if (!sweeping) sweep_later();
    });
  }

  void admit(Socket socket) {
    const std::size_t open = site.connections.size();
    const bool room = open < site.limits.connections || make_room();
    if (!room && open >= site.limits.connections + most_refused_connections) return;
    ErrorCode ignored;
    std::ignore = socket.set_option(Tcp::no_delay{true}, ignored);
    const auto connection = std::make_shared<Connection>(site, std::move(socket));
    site.connections.insert(connection);
    if (room) return connection->await_request();
    connection->refuse(refusal::many_connections(site.limits));
  }

  bool make_room() {
    const auto oldest = std::ranges::min(site.connections, {}, &Connection::awaited_since);
    if (oldest->awaited_since() > Clock::now() - tenure) return false;
    oldest->close();
    return true;
  }

  void sweep_later() {
    sweeping = true;
    sweeper.expires_after(sweep_interval);
    sweeper.async_wait([this](ErrorCode) {
      sweeping = false;
      const Clock::time_point now = Clock::now();
      for (const auto& connection : snapshot()) {
        now < give_up_at ? connection->check_deadline(now) : connection->close();
      }
      if (!accepting && !site.stopping) accept();
      if (!site.connections.empty()) sweep_later();
    });
  }

  void begin_stop() {
    site.stopping = true;
    give_up_at = Clock::now() + site.limits.stop_grace;
    ErrorCode ignored;
    std::ignore = acceptor.close(ignored);
    for (const auto& connection : snapshot()) {
      if (connection->at_rest()) connection->close();
    }
  }

  [[nodiscard]] std::vector<std::shared_ptr<Connection>> snapshot() const {
    return {site.connections.begin(), site.connections.end()};
  }

  Site site;
  asio::basic_socket_acceptor<Tcp, Executor> acceptor;
  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor> sweeper;
  Endpoint endpoint;
  bool accepting = false;
  bool sweeping = false;
  Clock::time_point give_up_at = Clock::time_point::max();
  std::thread thread;
};

Server::Server(const Endpoint& endpoint, const Service& service) {
  check(service);
  try {
    state_ = std::make_unique<State>(Endpoint::parse(endpoint.str()), service);
  } catch (const boost::system::system_error& error) {
    throw Error{"cannot listen on " + endpoint.str() + ": " + error.code().message()};
  }
}

Server::~Server() { stop(); }

const Endpoint& Server::endpoint() const noexcept { return state_->endpoint; }

void Server::stop() {
  if (!state_->thread.joinable()) return;
  asio::post(*state_->site.io, [state = state_.get()] { state->begin_stop(); });
  state_->thread.join();
}

}  // namespace onceward::http
