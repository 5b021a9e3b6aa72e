// Preloaded into the portable program. It keeps out the machine's own modules and plug-ins, which
// were built for another C library than the bundled one.

#include <nss.h>

#include <initializer_list>

namespace {

// In place of /etc/nsswitch.conf. These two services are built into the C library.
[[gnu::constructor]] void use_built_in_name_services() {
  __nss_configure_lookup("hosts", "files dns");
  for (const char* database : {"aliases", "ethers", "group", "gshadow", "initgroups", "netgroup",
                               "networks", "passwd", "protocols", "rpc", "services", "shadow"}) {
    __nss_configure_lookup(database, "files");
  }
}

}  // namespace

// Kerberos, which libpq tries on each connection, loads what the machine's /etc/gss names. SASL and
// PKCS #11 have plug-ins too. The C library does not load its own parts through this function.
extern "C" void* dlopen(const char* /*file*/, int /*flags*/) { return nullptr; }
