// The rules of docs/architecture.md on who may include what.

#include <algorithm>
#include <array>
#include <map>

#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"

namespace onceward::test {
namespace {

namespace fs = std::filesystem;
using Breaches = std::vector<std::string>;
/// The text of each file, by its path from the root.
using Sources = std::map<std::string, std::string>;

/// A comparison with it prints the breaches, which `empty()` would not.
const Breaches none;

/// From the bottom up. A file may include those of its own folder, and those of a lower layer.
const std::vector<std::vector<std::string_view>> layers{
    {"runtime/include/"},
    {"runtime/base/"},
    {"runtime/event/"},
    {"runtime/store/"},
    {"runtime/transaction/"},
    {"runtime/delivery/"},
    {"runtime/operations/"},
    {"stores/curl/", "stores/sqlite_dialect/"},
    {"stores/sqlite/", "stores/postgres/", "stores/d1/"},
    {"stores/any/"},
    {"actors/"},
    {"connectors/http/", "connectors/trace/"},
    {"connectors/webhook/", "connectors/inbox/", "connectors/attach/"},
    {"connectors/broker/"},
    {"connectors/nats/", "connectors/kafka/", "connectors/admin/"},
    {"apps/onceward/", "apps/billing/"},
};

struct Folder {
  std::string_view path;
  std::size_t layer = 0;
};

std::optional<Folder> folder_of(std::string_view file) {
  for (std::size_t layer = 0; layer < layers.size(); ++layer) {
    for (const std::string_view path : layers[layer]) {
      if (file.starts_with(path)) return Folder{path, layer};
    }
  }
  return std::nullopt;
}

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// The project's file that `file` means by `name`, if it means one.
std::optional<std::string> resolve_include(const Sources& sources, const std::string& file,
                                           const std::string& name) {
  const std::string beside = (fs::path{file}.parent_path() / name).lexically_normal();
  for (const auto& [path, text] : sources) {
    if (path == name || path == beside || path.ends_with("/include/" + name)) return path;
  }
  return std::nullopt;
}

bool may_include_own(std::string_view file, std::string_view included) {
  const Folder from = folder_of(file).value();
  const std::optional<Folder> to = folder_of(included);
  if (!to) return false;
  if (to->path == from.path) return true;
  const bool is_public = has(included, "/include/") && !has(included, "/detail/");
  if (file.starts_with("apps/") && !is_public) return false;
  if (has(file, "/include/") && !has(included, "/include/")) return false;
  return to->layer < from.layer;
}

bool may_include_foreign(std::string_view file, std::string_view name) {
  if (name.starts_with("caf/")) return file.starts_with("actors/caf/");
  const auto is_driver = [&](std::string_view start) { return name.starts_with(start); };
  constexpr auto drivers =
      std::to_array<std::string_view>({"sqlite3", "SQLiteCpp/", "pqxx/", "libpq", "curl/",
                                       "boost/asio", "boost/beast", "sys/socket"});
  const bool is_engine = file.starts_with("runtime/") || file.starts_with("actors/");
  if (is_engine && std::ranges::any_of(drivers, is_driver)) return false;
  return !name.starts_with("toml") || file.starts_with("apps/");
}

Breaches wrong_includes(const Sources& sources) {
  Breaches breaches;
  for (const auto& [file, text] : sources) {
    if (!folder_of(file)) {
      breaches.push_back(file + " is in no layer");
      continue;
    }
    for (const std::string& line : lines_of(text)) {
      if (!line.starts_with("#include ")) continue;
      const std::size_t start = line.find_first_of("<\"") + 1;
      const std::string name = line.substr(start, line.find_first_of(">\"", start) - start);
      const std::optional<std::string> own = resolve_include(sources, file, name);
      if (!(own ? may_include_own(file, *own) : may_include_foreign(file, name))) {
        breaches.push_back(file + " includes " + name);
      }
    }
  }
  return breaches;
}

/// The uses of `words` in the files below `folders`, but for those below `excepted`.
Breaches uses(const Sources& sources, const std::vector<std::string_view>& folders,
              const std::vector<std::string_view>& words,
              const std::vector<std::string_view>& excepted = {}) {
  Breaches breaches;
  for (const auto& [file, text] : sources) {
    const auto holds_file = [&path = file](std::string_view start) {
      return path.starts_with(start);
    };
    if (std::ranges::none_of(folders, holds_file) || std::ranges::any_of(excepted, holds_file))
      continue;
    for (const std::string_view word : words) {
      if (has(text, word)) breaches.push_back(file + " uses " + std::string{word});
    }
  }
  return breaches;
}

Sources product_sources() {
  Sources sources;
  for (const char* top : {"runtime", "stores", "actors", "connectors", "apps"}) {
    for (const fs::path& path : fs::recursive_directory_iterator{fs::path{ONCEWARD_SOURCE} / top}) {
      if (path.extension() != ".cpp" && path.extension() != ".hpp") continue;
      sources[path.lexically_relative(ONCEWARD_SOURCE)] = read_file(path);
    }
  }
  REQUIRE(sources.contains("actors/claimer.cpp"));
  return sources;
}

TEST_CASE("every include points down the layers") {
  CHECK(wrong_includes(product_sources()) == none);
}

TEST_CASE("an include that points the wrong way is found") {
  const auto [file, line] = GENERATE(table<std::string, std::string>({
      {"runtime/base/a.cpp", R"(#include "runtime/store/backend.hpp")"},
      {"runtime/event/a.cpp", R"(#include "../store/backend.hpp")"},
      {"stores/sqlite/a.cpp", "#include <onceward/relay.hpp>"},
      {"stores/sqlite/a.cpp", R"(#include "stores/d1/outbox.hpp")"},
      {"apps/onceward/a.cpp", R"(#include "runtime/store/backend.hpp")"},
      {"actors/include/onceward/a.hpp", R"(#include "runtime/store/backend.hpp")"},
      {"actors/a.cpp", "#include <caf/send.hpp>"},
      {"runtime/store/a.cpp", "#include <sqlite3.h>"},
      {"runtime/a.cpp", ""},
  }));
  Sources sources{{"runtime/store/backend.hpp", ""},
                  {"stores/d1/outbox.hpp", R"(#include "runtime/store/backend.hpp")"},
                  {"actors/include/onceward/relay.hpp", ""}};
  CHECK(wrong_includes(sources).empty());
  sources[file] = line;
  CHECK(wrong_includes(sources).size() == 1);
}

TEST_CASE("the programs use only what a user of the library can") {
  CHECK(uses(product_sources(), {"apps/"}, {"detail::", "namespace detail"}) == none);
}

TEST_CASE("the connectors read no environment variable") {
  CHECK(uses(product_sources(), {"connectors/"}, {"getenv"}) == none);
}

TEST_CASE("the engine and the stores get time, randomness, waits and threads from their Env") {
  CHECK(
      uses(product_sources(), {"runtime/", "stores/", "actors/"},
           {"clock::now(", " Clock::now(", "(Clock::now(", "sleep_for(", "wait_for(", "wait_until(",
            "std::thread{", "std::jthread{", "std::async(", "getentropy(", "random_device"},
           // libcurl waits on real sockets, and `verify_idempotent` is there to race real threads.
           {"runtime/base/system_env.cpp", "stores/curl/", "actors/testing/deliver.cpp"}) == none);
}

}  // namespace
}  // namespace onceward::test
