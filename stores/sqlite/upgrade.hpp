#pragma once

#include "stores/sqlite/connection/writer.hpp"

namespace onceward::sqlite {

/// Runs the migrations after `version` on a database that is in use. Each migration, and each of
/// its indexes, is a transaction, and other writers get their turn in between.
/// Other processes may do the same meanwhile. Whatever ends it, the next call goes on from there.
void upgrade(Writer& writer, int version, const detail::Env& env);

}  // namespace onceward::sqlite
