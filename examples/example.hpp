#pragma once

#include <SQLiteCpp/VariadicBind.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <iostream>
#include <onceward/sqlite.hpp>
#include <stdexcept>
#include <string>
#include <system_error>
#include <thread>

/// What the examples need in order to check themselves. None of it is part of Onceward.
namespace example {

/// Runs `body` in a new directory that is then removed, and gives the program's exit status.
inline int run(const std::function<void()>& body) {
  std::string directory = std::filesystem::temp_directory_path() / "onceward-example-XXXXXX";
  if (mkdtemp(directory.data()) == nullptr) {
    throw std::system_error{errno, std::generic_category(), "cannot create " + directory};
  }
  std::filesystem::current_path(directory);
  int status = EXIT_SUCCESS;
  try {
    body();
  } catch (const std::exception& error) {
    std::cerr << "failed: " << error.what() << '\n';
    status = EXIT_FAILURE;
  }
  std::filesystem::remove_all(directory);
  return status;
}

/// Prints `claim` if it holds, and throws if it does not.
inline void check(bool holds, const std::string& claim) {
  if (!holds) throw std::runtime_error{claim};
  std::cout << "ok: " << claim << '\n';
}

/// Throws if `done` does not hold within a minute.
inline void wait_until(const std::function<bool()>& done) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 1min;
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error{"waited for 1m"};
    std::this_thread::sleep_for(10ms);
  }
}

/// Runs a statement that returns nothing, and gives the number of rows that it changed.
template <class... Parameters>
int execute(SQLite::Database& db, const char* sql, const Parameters&... parameters) {
  SQLite::Statement statement{db, sql};
  SQLite::bind(statement, parameters...);
  return statement.exec();
}

/// The one value that a query gives, as text.
inline std::string value(onceward::sqlite::Store& store, const char* sql) {
  return store.transact([&](auto& tx) { return tx.db().execAndGet(sql).getString(); });
}

}  // namespace example
