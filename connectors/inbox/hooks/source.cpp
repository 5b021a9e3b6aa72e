#include <algorithm>
#include <onceward/inbox.hpp>
#include <onceward/validate.hpp>
#include <onceward/wording.hpp>

#include "connectors/inbox/hooks/verifier.hpp"

namespace onceward::inbox {
namespace {

void check_source_name(std::string_view name) {
  constexpr std::size_t most_bytes = 64;
  const auto fits_path = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           c == '-' || c == '.';
  };
  if (name.empty() || name.size() > most_bytes || name.starts_with('.') ||
      !std::ranges::all_of(name, fits_path)) {
    throw InvalidInput{"a source's name is part of its URL, so " + in_quotes(name) +
                       " must be 1 to 64 letters, digits, dots, - and _, and not start with a dot"};
  }
}

// Requests of other types get 200 and are dropped, so a type that never comes loses events.
void check_sender_has(Source::Type sender, std::string_view type) {
  const auto refuse = [&](const std::string& advice) {
    throw InvalidInput{"the sender has no type " + in_quotes(type) + "; " + advice};
  };
  if (sender == Source::Type::github && type.find('.') != std::string_view::npos) {
    refuse(R"(write it as "pull_request", without the source's name or an action)");
  }
  if (sender == Source::Type::stripe && type.starts_with("stripe.")) {
    refuse(R"(write it as "invoice.paid", without the source's name)");
  }
}

}  // namespace

void validate(const Source& source) {
  check_source_name(source.name);
  for (const std::string& type : source.types) {
    validate_tag_pattern(type);
    check_sender_has(source.type, type);
  }
  if (source.dedup && source.type != Source::Type::token) {
    throw InvalidInput{
        R"("dedup" is for the type "token" alone, as this sender gives each event an id; remove it)"};
  }
  const Verifier checks_secrets{source};
}

}  // namespace onceward::inbox
