#pragma once

// All that the bench needs and that differs between libpqxx 6.4 and 7.10.

#include <pqxx/pqxx>
#include <string>
#include <vector>

namespace onceward::bench {

#if PQXX_VERSION_MAJOR * 100 + PQXX_VERSION_MINOR >= 710

inline pqxx::params as_params(const std::vector<std::string>& values) {
  pqxx::params params;
  params.append_multi(values);
  return params;
}

inline pqxx::result exec_prepared(pqxx::transaction_base& tx, const std::string& name,
                                  const std::vector<std::string>& values) {
  return tx.exec(pqxx::prepped{name}, as_params(values));
}

inline pqxx::result exec_params(pqxx::transaction_base& tx, const std::string& text,
                                const std::vector<std::string>& values) {
  return tx.exec(text, as_params(values));
}

#else

inline pqxx::result exec_prepared(pqxx::transaction_base& tx, const std::string& name,
                                  const std::vector<std::string>& values) {
  return tx.exec_prepared(name, pqxx::prepare::make_dynamic_params(values));
}

inline pqxx::result exec_params(pqxx::transaction_base& tx, const std::string& text,
                                const std::vector<std::string>& values) {
  return tx.exec_params(text, pqxx::prepare::make_dynamic_params(values));
}

#endif

}  // namespace onceward::bench
