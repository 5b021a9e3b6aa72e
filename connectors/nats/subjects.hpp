#pragma once

#include <optional>
#include <string>
#include <string_view>

/// What NATS allows in names. Each says what is wrong, as the end of a sentence, if anything is.
namespace onceward::nats {

/// Of a subject that an event is published to.
std::optional<std::string> subject_defect(std::string_view subject);
/// Of one that may have wildcards.
std::optional<std::string> filter_defect(std::string_view filter);
/// Of a stream or a consumer.
std::optional<std::string> name_defect(std::string_view name);

}  // namespace onceward::nats
