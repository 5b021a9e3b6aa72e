#pragma once

#include <string_view>

#include "apps/onceward/config/section.hpp"

namespace onceward::cli {

/// Reads `format`, which is `usual` or `cloudevents`, and a CloudEvent's `source`.
template <class Options>
void read_format(const Section& section, std::string_view usual, Options& options) {
  using Format = decltype(options.format);
  if (const auto format = section.text("format")) {
    options.format = choose<Format>(*format, Keys{usual, "cloudevents"}, "format");
  }
  const auto source = section.text("source");
  if (!source) return;
  if (options.format != Format::cloudevents || source->value.empty()) {
    throw InvalidInput{source->place + R"("source" is a URI for format = "cloudevents" alone)"};
  }
  options.source = source->value;
}

}  // namespace onceward::cli
