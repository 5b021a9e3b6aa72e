#include "connectors/nats/server.hpp"

#include <fstream>
#include <onceward/wording.hpp>

#include "connectors/broker/address.hpp"
#include "connectors/http/text.hpp"

namespace onceward::nats {
namespace {

/// Each of the two is on the line after a `-----BEGIN`.
Credentials credentials_in(std::string_view text) {
  std::vector<std::string> found;
  bool has_begun = false;
  for (const std::string_view line : http::split(text, "\r\n")) {
    if (has_begun) found.emplace_back(http::trimmed(line));
    has_begun = line.find("-BEGIN ") != std::string_view::npos;
  }
  if (found.size() != 2) {
    throw InvalidInput{
        "the credentials lack a user's JWT or seed; give the whole text of a .creds file, with its "
        "line breaks"};
  }
  return {found[0], found[1]};
}

void check_readable(const std::optional<std::filesystem::path>& file, std::string_view content) {
  if (!file || std::ifstream{*file}.peek() != EOF) return;
  throw InvalidInput{"cannot read " + in_quotes(file->string()) + "; give the path of " +
                     std::string{content}};
}

}  // namespace

Server::Server(std::string_view urls, Security security)
    : security_{std::move(security)}, requires_tls_{security_.ca_file || security_.cert_file} {
  for (const std::string_view url : http::split(urls, ",")) add_url(http::trimmed(url));
  if (urls_.empty()) throw InvalidInput{"the URL is empty; give one such as nats://localhost:4222"};
  check_security();
  if (security_.credentials) {
    credentials_ = credentials_in(*security_.credentials);
    secrets_.insert(secrets_.end(), {credentials_->jwt, credentials_->seed});
  }
  if (security_.token) secrets_.push_back(*security_.token);
  if (security_.password) secrets_.push_back(*security_.password);
}

std::shared_ptr<const void> Server::turn_to_connect() const {
  constexpr int most_threads = 16;
  if (*connecting_ >= most_threads) return nullptr;
  ++*connecting_;
  return {connecting_.get(), [count = connecting_](const void*) { --*count; }};
}

void Server::add_url(std::string_view url) {
  if (url.ends_with('/')) url.remove_suffix(1);
  urls_.emplace_back(url);
  const bool is_tls = url.starts_with("tls://");
  requires_tls_ = requires_tls_ || is_tls;
  if (is_tls || url.starts_with("nats://")) url.remove_prefix(url.find("//") + 2);
  const bool has_other_scheme = url.find("://") != std::string_view::npos;
  if (const std::size_t at = url.rfind('@'); at != std::string_view::npos) {
    // It is a token, or a user and a password.
    const std::string_view login = url.substr(0, at);
    secrets_.emplace_back(login.substr(login.find(':') + 1));
    url.remove_prefix(at + 1);
  }
  if (has_other_scheme || !broker::is_address(url)) {
    throw InvalidInput{
        "the URL is not nats://HOST:PORT or tls://HOST:PORT; give one such as "
        "nats://localhost:4222, or several with commas between"};
  }
  address_.append(address_.empty() ? "" : ",").append(url);
}

void Server::check_security() const {
  const Security& given = security_;
  if (given.user.has_value() != given.password.has_value()) {
    throw InvalidInput{"a user and a password go together; give both"};
  }
  if (given.cert_file.has_value() != given.key_file.has_value()) {
    throw InvalidInput{R"("cert_file" and "key_file" go together; give both)"};
  }
  if ((given.token && given.user) || (given.credentials && given.credentials_file)) {
    throw InvalidInput{
        "there are two ways to sign in; give a token, a user, or one set of credentials"};
  }
  check_readable(given.credentials_file, "a .creds file");
  check_readable(given.ca_file, "a PEM file of authorities");
  check_readable(given.cert_file, "a PEM file with a certificate");
  check_readable(given.key_file, "a PEM file with the certificate's key");
}

}  // namespace onceward::nats
