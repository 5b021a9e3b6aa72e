#pragma once

#include "connectors/attach/link.hpp"

namespace onceward::attach {

/// Stands for the `number`th handler of the hello, from 0.
std::shared_ptr<detail::Delegate> make_delegate(std::shared_ptr<Link> link, const Hello& hello,
                                                std::size_t number);

}  // namespace onceward::attach
