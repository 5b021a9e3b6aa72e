#pragma once

#include <string>

#include "connectors/attach/reading.hpp"

/// The engine's messages about a run. Each ends in its line feed.
namespace onceward::attach {

/// `handler` is the `number`th of the hello, from 0. Throws `Undecodable`.
std::string run_message(RunId id, std::size_t number, const Handler& handler,
                        const detail::Order& order);

std::string script_message(RunId id, const detail::EffectScript& script);
std::string refusal_message(RunId id, std::string_view reason);
std::string cancel_message(RunId id);

}  // namespace onceward::attach
