#include "stores/curl/authorities.hpp"

#include <curl/curl.h>

#include <cstdlib>
#include <filesystem>

#include "stores/curl/easy.hpp"

namespace onceward::curl {
namespace {

std::optional<std::string> path_in_variable(const char* name) {
  const char* const path = std::getenv(name);
  if (path == nullptr || *path == '\0') return std::nullopt;
  return path;
}

std::optional<std::string> first_with_content(std::initializer_list<const char*> paths) {
  for (const char* path : paths) {
    std::error_code error;
    if (path != nullptr && !std::filesystem::is_empty(path, error) && !error) return path;
  }
  return std::nullopt;
}

}  // namespace

Authorities system_authorities() {
  Authorities named{path_in_variable("SSL_CERT_FILE"), path_in_variable("SSL_CERT_DIR")};
  if (!named.empty()) return named;

  initialise();
  const curl_version_info_data& built = *curl_version_info(CURLVERSION_NOW);
  // Such a libcurl asks the operating system.
  if (built.cainfo == nullptr && built.capath == nullptr) return {};
  // libcurl knows only where the distribution that built it has them.
  return {first_with_content({built.cainfo,
                              "/etc/ssl/certs/ca-certificates.crt",  // Debian, Alpine
                              "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL
                              "/etc/pki/tls/certs/ca-bundle.crt",                   // older RHEL
                              "/etc/ssl/ca-bundle.pem",                             // SUSE
                              "/etc/ssl/cert.pem"}),                                // Alpine
          first_with_content({built.capath})};
}

}  // namespace onceward::curl
