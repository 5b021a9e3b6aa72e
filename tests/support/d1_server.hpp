#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tests/support/connection.hpp"

namespace onceward::test {

/// One database on the server that scripts/with-d1 starts. Calls throw if that fails them.
class D1Server {
 public:
  /// CLOUDFLARE_API_BASE_URL. Throws unless it is on loopback.
  static std::string base_url();

  /// Gives the address of a new, empty database.
  static std::string create_database();

  explicit D1Server(const std::string& address);

  void remove_database() const;

  /// Posts a body to `/query`, free of faults and uncounted. Gives the rows of its last statement.
  Rows query(const std::string& body) const;
  Rows sql(const std::string& statements) const;

  struct Fault {
    /// `lose_request`, `lose_reply`, `fail_before`, `fail_after`, `throttle`, `deny`, `export` or
    /// `cut_trigger`.
    std::string kind;
    /// It strikes every `every`th request whose body holds this, `times` times.
    std::string matching{};
    int times = 1;
    int every = 1;
  };
  void add_fault(const Fault& fault) const;

  /// So far: `requests`, `rows_read`, `faults`, or `early`, the requests that ignored a 429.
  [[nodiscard]] std::int64_t usage(std::string_view what) const;

  /// The body of the example Worker's answer to a POST.
  std::string post_to_worker(const std::string& path) const;

 private:
  std::string path_;
};

}  // namespace onceward::test
