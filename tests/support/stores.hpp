#pragma once

#include "tests/support/catch.hpp"
#include "tests/support/database.hpp"

/// Runs the rest of the test case once for each store, with `kind` declared as its `StoreKind`.
/// A failure names the store.
#define ON_EACH_STORE(kind)                                                                 \
  const auto kind /* NOLINT(bugprone-macro-parentheses) */ =                                \
      GENERATE(::onceward::test::StoreKind::sqlite, ::onceward::test::StoreKind::postgres); \
  INFO("on " << to_string(kind))
