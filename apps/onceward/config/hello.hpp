#pragma once

#include <onceward/attach.hpp>

#include "apps/onceward/config/settings.hpp"

namespace onceward::cli {

struct ClientSettings {
  Settings settings{};
  std::vector<SubscriberOptions> of_handlers{};
};

/// Reads the options of a client, which are those of the worker's file. Throws `InvalidInput`.
ClientSettings read_client_settings(const attach::Hello& hello);

}  // namespace onceward::cli
