// The portable program, made from this build's, in a root that has nothing else.

#include "tests/manual/page.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/database.hpp"

namespace onceward::test {
namespace {

/// The tarball is unpacked below "root/a b", and /onceward is a link to its program.
class BareRoot : public Shell {
 public:
  BareRoot() {
    env["SSL_CERT_FILE"] = env["SSL_CERT_DIR"] = std::nullopt;
    // It names a file that is outside the root.
    env["LSAN_OPTIONS"] = std::nullopt;
    succeed(R"sh(
      source "$SOURCE/scripts/lib/common.sh"
      source "$SOURCE/scripts/lib/portable.sh"
      make_portable_tree "$(command -v onceward)" tree
      make_portable_tarball tree .
      mkdir -p "root/a b" root/{etc,proc}
      tar --extract --file onceward-*.tar.gz --directory "root/a b"
      cd root
      ln -s "a b"/*/bin/onceward onceward)sh");
  }

  /// Runs a script in which `onceward` runs in the root. The sanitizers need /proc there.
  std::string inside(const std::string& script) const {
    return succeed(R"sh(
      PATH=$PATH:/usr/sbin
      enter=(unshare --map-root-user --mount sh -ec 'mount --rbind /proc root/proc
        mount --bind -o ro "root/a b" "root/a b"; exec chroot root /onceward "$@"' sh)
      onceward() { "${enter[@]}" "$@"; }
      )sh" + script);
  }
};

void check_contents(const BareRoot& root) {
  CHECK(root.succeed("ls 'root/a b'") == "onceward-" ONCEWARD_VERSION "-linux-x86_64\n");
  CHECK(root.succeed("find 'root/a b' -type l").empty());
  CHECK_THAT(root.succeed("cat tree/share/doc/onceward/NOTICES"),
             contains("glibc=") && contains("openssl=") && contains("SQLite 3."));
  CHECK_THAT(root.succeed("cat tree/share/doc/onceward/copyright/libcurl4"), contains("Stenberg"));
  CHECK_THAT(root.run("cp tree/bin/onceward root/etc; root/etc/onceward").err,
             contains("keep bin/onceward in the folder that it came in"));
}

void check_sqlite(const BareRoot& root) {
  root.write("root/print.toml", "[[subscriber]]\nname = 'print'\ntype = 'stdout'\ntags = ['*']\n");
  CHECK_THAT(root.inside(R"sh(
    export ONCEWARD_DB=app.db
    echo '{"tag":"t","payload":"é"}' | iconv -f UTF-8 -t UTF-16 | onceward append --file -
    onceward work --once --config print.toml)sh"),
             contains(R"("payload":"é")"));
  CHECK_THAT(root.inside("onceward doctor --db app.db"), !contains("WAL-reset"));
}

void check_process(const BareRoot& root) {
  CHECK(root.inside(R"sh(
    onceward append --db app.db t >&2
    mkfifo printed
    "${enter[@]}" work --db app.db --config print.toml >printed &
    exec 3<printed
    read -r <&3
    cat /proc/$!/comm
    kill $!
    wait $!)sh") == "onceward\n");
}

/// Gives the root settings that name modules, and a library under each of those names.
void add_foreign_settings(const BareRoot& root) {
  root.write("root/etc/hosts", "127.0.0.1 server.test\n");
  root.write("root/etc/nsswitch.conf", "hosts: foreign [UNAVAIL=return]\npasswd: foreign\n");
  root.succeed(R"sh(
    cd root
    mkdir -p etc/gss usr/lib/ssl
    cp ../tree/lib/onceward/libz.so.1 usr/lib/libnss_foreign.so.2
    cp ../tree/lib/onceward/libz.so.1 usr/lib/foreign.so
    echo 'foreign 2.16.840.1.113730.3.8.15.1 /usr/lib/foreign.so <interposer>' >etc/gss/mech
    printf '%s\n' 'openssl_conf = a' '[a]' 'providers = b' '[b]' 'foreign = c' '[c]' \
      'module = /usr/lib/foreign.so' 'activate = 1' >usr/lib/ssl/openssl.cnf)sh");
}

void check_postgres(const BareRoot& root) {
  const TestDatabase database{StoreKind::postgres};
  const std::string address = with(database.address(), "127.0.0.1", "server.test");
  // Kerberos leaks the text of its error about a plug-in that it could not load.
  CHECK_THAT(root.inside("LSAN_OPTIONS=detect_leaks=0 LD_DEBUG=files onceward migrate --db '" +
                         address + "' 2>&1 | grep 'calling init'"),
             contains("/lib/onceward/libpq.so") && !contains("foreign"));
}

void check_tls(const BareRoot& root) {
  root.succeed(R"sh(
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
      -addext subjectAltName=DNS:server.test -keyout key.pem -out authority.pem)sh");
  const Process server{{"node", "-e", R"js(
    const [key, cert] = ["key.pem", "authority.pem"].map((name) => fs.readFileSync(name));
    const server = https.createServer({ key, cert }, (request, response) => response.end());
    server.listen(0, "127.0.0.1", () => console.log(`${server.address().port}`));)js"},
                       {.directory = root.path()}};
  REQUIRE(eventually([&] { return server.out().ends_with('\n'); }));
  root.write("root/hook.toml",
             "[[subscriber]]\nname = 'hook'\ntype = 'webhook'\ntags = ['*']\n"
             "url = 'https://server.test:" +
                 lines_of(server.out()).at(0) + "'\n");
  const auto delivery = [&](const std::string& set_up) {
    return root.inside(set_up + R"sh(
      export ONCEWARD_DB=$(mktemp -u XXXXXX.db)
      onceward append t >&2
      onceward work --once --config hook.toml >&2
      onceward list --json)sh");
  };
  const auto processed = [] { return contains(R"("state":"processed")"); };

  CHECK_THAT(delivery(""), contains("no trust store") && contains("SSL_CERT_FILE"));
  for (const std::string bundle :
       {"root/etc/ssl/certs/ca-certificates.crt", "root/etc/pki/tls/certs/ca-bundle.crt",
        "root/etc/ssl/ca-bundle.pem", "root/etc/ssl/cert.pem"}) {
    INFO(bundle);
    CHECK_THAT(delivery("install -D authority.pem " + bundle), processed());
    root.succeed("rm " + bundle);
  }
  root.succeed("install -D authority.pem root/own/authority.pem; openssl rehash root/own");
  CHECK_THAT(delivery("export SSL_CERT_FILE=/own/authority.pem"), processed());
  CHECK_THAT(delivery("export SSL_CERT_DIR=/own"), processed());
}

// One case, as it takes seconds to make the tarball.
TEST_CASE("the portable program works in a root that has none of its libraries") {
  if (!std::string_view{ONCEWARD_PREFIXES}.empty()) {
    ONCEWARD_SKIP("the portable program is made from a build on Debian's libraries alone");
  }
  const BareRoot root;
  check_contents(root);
  check_sqlite(root);
  check_process(root);
  add_foreign_settings(root);
  check_postgres(root);
  check_tls(root);
}

}  // namespace
}  // namespace onceward::test
