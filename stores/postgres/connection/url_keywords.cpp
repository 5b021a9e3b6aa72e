#include "stores/postgres/connection/url_keywords.hpp"

#include <libpq-fe.h>

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <onceward/error.hpp>
#include <onceward/wording.hpp>
#include <optional>
#include <string>
#include <vector>

namespace onceward::postgres {
namespace {

/// The cure for a keyword that another client, such as Prisma or JDBC, has in its URLs.
std::optional<std::string> cure_for_foreign(std::string_view keyword) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> keywords) {
    return std::ranges::count(keywords, keyword) > 0;
  };
  if (is_one_of({"schema", "currentSchema", "search_path"})) {
    return "remove it, and name the schema with --schema or the option schema";
  }
  if (is_one_of({"pgbouncer", "prepareThreshold", "statement_cache_size"})) {
    return "remove it, as Onceward detects a pooler by itself";
  }
  if (is_one_of({"connection_limit", "pool", "pool_max_conns"})) {
    return "remove it, and set max_connections";
  }
  if (is_one_of({"ssl", "sslaccept"})) return "write sslmode=verify-full, or another sslmode";
  return std::nullopt;
}

std::string cure_for(const std::string& keyword) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options{
      PQconninfoParse("", nullptr), PQconninfoFree};
  std::vector<std::string_view> known;
  for (const auto* option = options.get(); option != nullptr && option->keyword != nullptr;
       ++option) {
    known.emplace_back(option->keyword);
  }
  if (std::ranges::count(known, keyword) > 0)
    return "percent-encode each =, & and space in its value";
  // Where none is near, the suggestion would list dozens.
  const std::string near = suggestion(keyword, known);
  return near.ends_with('?') ? near : "remove it, as it is not one of libpq's";
}

/// Where `keyword=` starts a parameter.
std::size_t place_of(std::string_view url, const std::string& keyword) {
  for (const char before : {'?', '&', ' '}) {
    if (const auto at = url.find(before + keyword + '='); at != std::string_view::npos) return at;
  }
  return std::string_view::npos;
}

}  // namespace

void check_keywords(std::string_view url, std::string_view fault) {
  constexpr auto absent = std::string_view::npos;
  // libpq quotes what it stumbled over last in its message.
  fault = fault.substr(0, fault.rfind('"'));
  const std::string keyword{fault.substr(fault.rfind('"') + 1)};
  const std::size_t at = place_of(url, keyword);
  if (at == absent) return;
  const std::optional<std::string> foreign = cure_for_foreign(keyword);
  const bool may_be_in_password = url.find('@', at) != absent || url.find("password=") <= at + 1;
  if (!foreign && may_be_in_password) return;
  throw InvalidInput{"the PostgreSQL URL has the keyword " + in_quotes(keyword) +
                     ", which cannot be used there; " + (foreign ? *foreign : cure_for(keyword))};
}

}  // namespace onceward::postgres
