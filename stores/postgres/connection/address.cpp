#include "stores/postgres/connection/address.hpp"

#include <libpq-fe.h>

#include <cstdlib>
#include <map>
#include <memory>
#include <onceward/error.hpp>

#include "stores/postgres/connection/url_keywords.hpp"

namespace onceward::postgres {

std::string connection_string(const std::string& url) {
  std::map<std::string, std::string> settings{
      {"connect_timeout", "10"},
      {"fallback_application_name", "onceward"},
      {"keepalives_idle", "15"},
      {"keepalives_interval", "5"},
      {"keepalives_count", "3"},
      {"tcp_user_timeout", "30000"},
      {"target_session_attrs", "read-write"},
  };
  char* fault = nullptr;
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options{
      PQconninfoParse(url.c_str(), &fault), PQconninfoFree};
  if (const std::unique_ptr<char, decltype(&PQfreemem)> message{fault, PQfreemem}; message) {
    check_keywords(url, message.get());
  }
  for (const PQconninfoOption* option = options.get();
       option != nullptr && option->keyword != nullptr; ++option) {
    if (option->val != nullptr) {
      settings[option->keyword] = option->val;
    } else if (option->envvar != nullptr && std::getenv(option->envvar) != nullptr) {
      settings.erase(option->keyword);
    }
  }
  settings["client_encoding"] = "UTF8";

  // An unescaped @ or / in a password puts part of it in one of these, which errors would show.
  const auto has = [&](const char* keyword, const auto& test) {
    return settings.contains(keyword) && test(settings[keyword]);
  };
  const auto with_at = [](const std::string& value) {
    return value.find('@', 1) != std::string::npos;
  };
  const auto no_port = [](const std::string& value) {
    return value.find_first_not_of("0123456789,") != std::string::npos;
  };
  const bool stray_at = url.find("://") != std::string::npos &&
                        url.find("%40") == std::string::npos && has("dbname", with_at);
  if (!options || has("host", with_at) || has("port", no_port) || stray_at) {
    throw InvalidInput{
        "the PostgreSQL URL is malformed; write postgres://USER:PASSWORD@HOST:PORT/DATABASE, and "
        "percent-encode characters such as @, / and % in its parts"};
  }

  std::string text;
  for (const auto& [keyword, value] : settings) {
    text += keyword + "='";
    for (const char c : value) (text += c == '\'' || c == '\\' ? "\\" : "") += c;
    text += "' ";
  }
  return text;
}

}  // namespace onceward::postgres
