#pragma once

#include <deque>
#include <exception>
#include <map>
#include <set>
#include <string>

#include "connectors/webhook/transport/destination.hpp"

namespace onceward::webhook {

/// Has libcurl find the addresses of hosts, or of their proxy, and keep them in its cache.
///
/// Each lookup takes a thread, which cannot be stopped. So the posts to one origin share a lookup,
/// and one that hangs stays here and counts against the limit, even when no post waits for it.
class Lookups {
 public:
  static constexpr std::size_t most_at_once = 12;

  struct Ended {
    std::set<PostId> posts;
    std::exception_ptr failure;  ///< Null if the addresses were found.
  };

  /// `multi` outlives it.
  explicit Lookups(CURLM* multi) : multi_{multi} {}
  Lookups(const Lookups&) = delete;
  Lookups& operator=(const Lookups&) = delete;
  ~Lookups();

  void join(const Destination& destination, PostId post);
  void leave(const Destination& destination, PostId post);

  /// The handle of a lookup that has its addresses, or null. libcurl would go on to try each.
  [[nodiscard]] CURL* any_found() const;

  /// For one of its handles, which has its addresses, or which libcurl has ended with `code`.
  Ended end(CURL* handle, CURLcode code);

 private:
  /// A request that asks for a socket once it has the addresses, and is refused.
  struct Lookup {
    explicit Lookup(const Destination& destination);

    std::string origin;
    curl::Easy easy;
    bool found = false;
    std::set<PostId> posts;
  };

  void start(Lookup& lookup);

  CURLM* multi_;
  std::map<std::string, Lookup> by_origin_;
  std::map<CURL*, Lookup*> running_;
  std::deque<Lookup*> queued_;
};

}  // namespace onceward::webhook
