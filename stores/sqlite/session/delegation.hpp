#pragma once

#include "runtime/store/delegation_backend.hpp"
#include "stores/sqlite/connection/shared_reader.hpp"

namespace onceward::sqlite {

/// Each of its scripts is a savepoint, so that several can share a commit.
class SqliteDelegation final : public detail::DelegationBackend {
 public:
  explicit SqliteDelegation(const ConnectionSettings& settings)
      : env_{settings.env.get()}, reader_{settings} {}

  [[nodiscard]] std::string schema() const override { return {}; }
  [[nodiscard]] std::size_t connections() const override { return 1; }
  std::shared_ptr<const void> reserve_connection(
      const detail::SessionOptions& /*session*/) override {
    return nullptr;
  }

  detail::EffectScript script_for(const detail::EffectTerms& terms) override;
  detail::SqlFault fault_of(const detail::ForeignError& error) override;
  std::vector<detail::RowFate> fates_of(std::span<const detail::RowRef> rows) override;

 private:
  const detail::Env* env_;
  SharedReader reader_;
};

}  // namespace onceward::sqlite
