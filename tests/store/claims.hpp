#pragma once

#include "tests/store/worker.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {

/// An outbox under a manual clock, with one subscriber.
struct Claims : Outbox {
  using Outbox::Outbox;

  testing::ManualClock clock{store};
  Worker worker{store, "worker"};
};

}  // namespace onceward::test
