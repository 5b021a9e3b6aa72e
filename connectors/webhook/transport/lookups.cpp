#include "connectors/webhook/transport/lookups.hpp"

#include "connectors/webhook/transport/failures.hpp"

namespace onceward::webhook {
namespace {

/// When its timeout ends, libcurl leaves a lookup's thread behind, and it is no longer counted.
constexpr Duration longest_lookup = std::chrono::hours{1};

curl_socket_t note_found(void* found, curlsocktype /*purpose*/, curl_sockaddr* /*address*/) {
  *static_cast<bool*>(found) = true;
  return CURL_SOCKET_BAD;
}

}  // namespace

Lookups::Lookup::Lookup(const Destination& destination)
    : origin{destination.origin()}, easy{destination.target()} {
  easy.set(CURLOPT_FRESH_CONNECT, 1L);
  easy.set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(longest_lookup.count()));
  easy.set(CURLOPT_OPENSOCKETFUNCTION, &note_found);
  easy.set(CURLOPT_OPENSOCKETDATA, &found);
}

Lookups::~Lookups() {
  for (const auto& [handle, lookup] : running_) curl_multi_remove_handle(multi_, handle);
}

void Lookups::join(const Destination& destination, PostId post) {
  const auto [entry, is_new] = by_origin_.try_emplace(destination.origin(), destination);
  Lookup& lookup = entry->second;
  lookup.posts.insert(post);
  if (!is_new) return;
  if (running_.size() < most_at_once || destination.is_numeric()) {
    start(lookup);
  } else {
    queued_.push_back(&lookup);
  }
}

void Lookups::leave(const Destination& destination, PostId post) {
  const auto entry = by_origin_.find(destination.origin());
  if (entry != by_origin_.end()) entry->second.posts.erase(post);
}

CURL* Lookups::any_found() const {
  for (const auto& [handle, lookup] : running_) {
    if (lookup->found) return handle;
  }
  return nullptr;
}

Lookups::Ended Lookups::end(CURL* handle, CURLcode code) {
  curl_multi_remove_handle(multi_, handle);
  const auto entry = by_origin_.extract(running_.at(handle)->origin);
  running_.erase(handle);
  Lookup& lookup = entry.mapped();
  Ended ended{std::move(lookup.posts), lookup.found ? nullptr : failure_in(lookup.easy, code)};
  for (; running_.size() < most_at_once && !queued_.empty(); queued_.pop_front()) {
    start(*queued_.front());
  }
  return ended;
}

void Lookups::start(Lookup& lookup) {
  curl::check(curl_multi_add_handle(multi_, lookup.easy.get()));
  running_.emplace(lookup.easy.get(), &lookup);
}

}  // namespace onceward::webhook
