#pragma once

#include <filesystem>
#include <functional>
#include <onceward/store.hpp>
#include <string>

namespace demo {

/// A place for a SQLite file, removed on destruction.
class TemporaryDatabase {
 public:
  TemporaryDatabase();
  TemporaryDatabase(const TemporaryDatabase&) = delete;
  TemporaryDatabase& operator=(const TemporaryDatabase&) = delete;
  ~TemporaryDatabase();

  [[nodiscard]] std::string path() const { return directory_ / "billing.db"; }

 private:
  std::filesystem::path directory_;
};

/// Calls `activate(rules)`, starts `onceward-billing work --db db` and kills it in the middle of
/// its work, several times over. Then lets one more worker finish. `store` is open on `db`.
void run(const onceward::AnyStore& store, const std::string& db,
         const std::function<void(int)>& activate);

}  // namespace demo
