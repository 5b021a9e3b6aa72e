#include "connectors/webhook/transport/transfers.hpp"

#include <sys/resource.h>

#include <algorithm>

#include "connectors/webhook/transport/failures.hpp"

namespace onceward::webhook {
namespace {

using namespace std::chrono_literals;

/// The status decides. The body is read only for a failure's text, and to keep the connection.
constexpr Duration body_wait = 250ms;

// The other half is for the database, the listeners and the rest of the program.
std::size_t most_connections() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  return std::clamp<rlim_t>(files.rlim_cur / 2, 1, INT32_MAX / 2);
}

// A request that waited longer could pass its deadline, and the endpoint would get the blame.
Duration longest_wait_for_place(const Post& post) {
  return std::min<Duration>(post.time_left() / 10, 1min);
}

}  // namespace

Transfers::Transfers(Sockets& sockets, std::function<void(PostId)> on_stop)
    : sockets_{&sockets}, on_stop_{std::move(on_stop)}, places_{most_connections()} {
  const auto set = [this](CURLMoption option, auto value) {
    curl::check(curl_multi_setopt(multi_.get(), option, value));
  };
  set(CURLMOPT_SOCKETFUNCTION, &Sockets::on_interest);
  set(CURLMOPT_SOCKETDATA, sockets_);
  set(CURLMOPT_MAXCONNECTS, static_cast<long>(most_connections()));
  // At this limit, libcurl closes an idle connection to open another. It counts a lookup as one.
  set(CURLMOPT_MAX_TOTAL_CONNECTIONS,
      static_cast<long>(most_connections() + Lookups::most_at_once));
}

Transfers::~Transfers() { fail_all(no_answer("the process is ending")); }

void Transfers::add(Post post) {
  const PostId id{++added_};
  Transfer& transfer = transfers_.try_emplace(id, id, std::move(post)).first->second;
  transfer.on_stop.emplace(transfer.post.stop, [this, id] { on_stop_(id); });
  if (places_.take(transfer.post.destination.get(), id)) {
    run(transfer, Line::Unresolved::gives_up);
  } else {
    set_timer(transfer, longest_wait_for_place(transfer.post));
  }
}

void Transfers::abort(PostId id) {
  const auto found = transfers_.find(id);
  if (found == transfers_.end()) return;
  Transfer& transfer = found->second;
  finish(transfer, transfer.line ? transfer.line->take_result(std::nullopt) : aborted());
}

void Transfers::fail_all(const std::exception_ptr& failure) {
  while (!transfers_.empty()) finish(transfers_.begin()->second, failure);
}

void Transfers::advance(const std::vector<Sockets::Ready>& ready) {
  // New requests start first. A connection that falls idle below may have been closed already, and
  // that is seen only in the next wait.
  int count = 0;
  curl::check(curl_multi_socket_action(multi_.get(), CURL_SOCKET_TIMEOUT, 0, &count));
  for (const auto [socket, events] : ready) {
    curl::check(curl_multi_socket_action(multi_.get(), socket, events, &count));
  }
  // Version 7.88 sets no timer to try a host's next address, and only this call makes it go on.
  while (sockets_->take_failed_connect()) {
    CURL_IGNORE_DEPRECATION(curl::check(curl_multi_socket_all(multi_.get(), &count));)
  }
  while (const CURLMsg* ended = curl_multi_info_read(multi_.get(), &count)) {
    void* transfer = nullptr;
    curl_easy_getinfo(ended->easy_handle, CURLINFO_PRIVATE, &transfer);
    if (transfer != nullptr) {
      on_request_end(*static_cast<Transfer*>(transfer), ended->data.result);
    } else {
      on_lookup_end(lookups_.end(ended->easy_handle, ended->data.result));
    }
  }
  while (CURL* const lookup = lookups_.any_found()) on_lookup_end(lookups_.end(lookup, CURLE_OK));
  const SteadyClock::time_point now = SteadyClock::now();
  while (!timers_.empty() && timers_.begin()->first <= now) {
    on_overdue(transfers_.at(timers_.begin()->second));
  }
  while (const std::optional<PostId> id = places_.take_next()) {
    run(transfers_.at(*id), Line::Unresolved::gives_up);
  }
}

std::optional<Duration> Transfers::time_to_wait() const {
  long curl_ms = -1;
  curl::check(curl_multi_timeout(multi_.get(), &curl_ms));
  std::optional<Duration> time;
  if (curl_ms >= 0) time = Duration{curl_ms};
  if (timers_.empty()) return time;
  const auto own = std::chrono::ceil<Duration>(timers_.begin()->first - SteadyClock::now());
  return std::clamp(own, Duration::zero(), time.value_or(Duration::max()));
}

void Transfers::run(Transfer& transfer, Line::Unresolved unresolved) {
  if (transfer.post.stop.stop_requested()) return finish(transfer, aborted());
  set_timer(transfer, std::nullopt);
  if (!transfer.line) transfer.line = transfer.post.destination->take_line(*sockets_);
  Line& line = *transfer.line;
  line.prepare(transfer.post, unresolved, [this, &transfer] { set_timer(transfer, body_wait); });
  curl::check(curl_easy_setopt(line.handle(), CURLOPT_PRIVATE, &transfer));
  curl::check(curl_multi_add_handle(multi_.get(), line.handle()));
  transfer.stage = Stage::running;
}

void Transfers::on_request_end(Transfer& transfer, CURLcode code) {
  Line& line = *transfer.line;
  curl_multi_remove_handle(multi_.get(), line.handle());
  if (line.needs_lookup()) {
    transfer.stage = Stage::needs_addresses;
    set_timer(transfer, curl::connect_timeout(transfer.post.time_left()));
    lookups_.join(*transfer.post.destination, transfer.id);
  } else if (line.turn_to_other_authorities(code)) {
    run(transfer, Line::Unresolved::gives_up);
  } else {
    finish(transfer, line.take_result(code));
  }
}

// The addresses are in libcurl's cache now, but a SOCKS proxy may need those of a second host.
void Transfers::on_lookup_end(const Lookups::Ended& ended) {
  for (const PostId id : ended.posts) {
    Transfer& transfer = transfers_.at(id);
    ended.failure ? finish(transfer, ended.failure) : run(transfer, Line::Unresolved::looks_up);
  }
}

void Transfers::on_overdue(Transfer& transfer) {
  switch (transfer.stage) {
    case Stage::needs_place:
      return finish(transfer, std::make_exception_ptr(no_place()));
    case Stage::needs_addresses:
      return finish(transfer,
                    no_answer("the DNS lookup for " + transfer.post.destination->origin() +
                              " did not end in time; check this machine's name servers"));
    case Stage::running:
      return abort(transfer.id);
  }
}

void Transfers::set_timer(Transfer& transfer, std::optional<Duration> time) {
  if (transfer.due) timers_.erase({*transfer.due, transfer.id});
  transfer.due.reset();
  if (!time) return;
  transfer.due = SteadyClock::now() + *time;
  timers_.emplace(*transfer.due, transfer.id);
}

void Transfers::finish(Transfer& transfer, const Result& result) {
  const auto entry = transfers_.extract(transfer.id);
  Destination& destination = *transfer.post.destination;
  set_timer(transfer, std::nullopt);
  places_.leave(&destination, transfer.id);
  if (transfer.stage == Stage::needs_addresses) lookups_.leave(destination, transfer.id);
  if (transfer.line) curl_multi_remove_handle(multi_.get(), transfer.line->handle());
  // A line that failed is dropped, as it may have turned to other authorities in vain.
  if (std::holds_alternative<Answer>(result)) destination.keep(std::move(transfer.line));
  transfer.post.then(result);
}

}  // namespace onceward::webhook
