#include "tests/admin/admin_worker.hpp"

#include <algorithm>
#include <stdexcept>

namespace onceward::test {

AdminWorker::AdminWorker(const Words& command, const ProcessOptions& options)
    : process{command, options}, port{listening_port(process, "admin")} {}

HttpResponse AdminWorker::get(const std::string& target, const HttpHeaders& headers) const {
  return fetch(port, {"GET", target, headers});
}

HttpResponse AdminWorker::post(const std::string& target, const std::string& form,
                               const HttpHeaders& headers) const {
  return fetch(port, {"POST", target, headers, form});
}

bool AdminWorker::health_becomes(int status) const {
  return eventually([&] { return get("/healthz").status == status; });
}

std::string AdminWorker::metrics_with(const Words& lines) const {
  std::string scrape;
  const auto has = [&](const std::string& line) {
    return scrape.find('\n' + line + '\n') != std::string::npos;
  };
  const bool found = eventually([&] {
    scrape = get("/metrics").body;
    return std::ranges::all_of(lines, has);
  });
  if (found) return scrape;
  throw std::runtime_error{"no scrape had " + *std::ranges::find_if_not(lines, has) + ":\n" +
                           scrape + process.err()};
}

}  // namespace onceward::test
