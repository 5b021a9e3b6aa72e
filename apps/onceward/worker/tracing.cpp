#include "apps/onceward/worker/tracing.hpp"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cstdlib>
#include <sstream>

namespace onceward::cli {
namespace {

struct OtelVariable {
  std::string name;
  std::string value;

  /// An empty one counts as unset.
  static std::optional<OtelVariable> read(const std::string& name) {
    const char* const given = std::getenv(name.c_str());
    std::string value = boost::trim_copy(std::string{given != nullptr ? given : ""});
    if (value.empty()) return std::nullopt;
    return OtelVariable{name, std::move(value)};
  }

  /// The exporter's setting for traces, or else the one for all signals.
  static std::optional<OtelVariable> of_exporter(const std::string& setting) {
    const auto for_traces = read("OTEL_EXPORTER_OTLP_TRACES_" + setting);
    return for_traces ? for_traces : read("OTEL_EXPORTER_OTLP_" + setting);
  }

  [[nodiscard]] std::string word() const { return boost::to_lower_copy(value); }

  /// It leaves the value out, as that may be a secret.
  void ignore(const Log& log, const std::string& wanted) const {
    log.warning(name + " is ignored; set it to " + wanted);
  }
};

template <class Number>
std::optional<Number> whole_text_as(std::string_view text, auto... base) {
  Number number{};
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, base...);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::vector<std::string> comma_separated(const std::string& text) {
  std::vector<std::string> items;
  std::istringstream stream{text};
  for (std::string item; std::getline(stream, item, ',');) {
    boost::trim(item);
    if (!item.empty()) items.push_back(item);
  }
  return items;
}

// As in W3C Baggage, a `+` stands for itself.
std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    const bool is_escape = text.front() == '%' && text.size() >= 3;
    const auto byte =
        is_escape ? whole_text_as<unsigned char>(text.substr(1, 2), 16) : std::nullopt;
    decoded += byte ? static_cast<char>(*byte) : text.front();
    text.remove_prefix(byte ? 3 : 1);
  }
  return decoded;
}

Headers otel_pairs(const std::optional<OtelVariable>& variable, const Log& log) {
  Headers pairs;
  if (!variable) return pairs;
  for (const std::string& item : comma_separated(variable->value)) {
    const std::size_t equals = item.find('=');
    if (equals == 0 || equals == std::string::npos) {
      variable->ignore(log, "a list like name=value,name=value, with %2C for a comma in a value");
      return {};
    }
    pairs[percent_decoded(boost::trim_copy(item.substr(0, equals)))] =
        percent_decoded(boost::trim_copy(item.substr(equals + 1)));
  }
  return pairs;
}

template <class Setting>
void read_otel_count(const std::optional<OtelVariable>& variable, Setting& setting,
                     const Log& log) {
  if (!variable) return;
  const std::optional<int> count = whole_text_as<int>(variable->value);
  if (!count || *count < 1) return variable->ignore(log, "a whole number from 1");
  setting = static_cast<Setting>(*count);
}

double otel_ratio(const Log& log) {
  const auto argument = OtelVariable::read("OTEL_TRACES_SAMPLER_ARG");
  if (!argument) return 1;
  const std::optional<double> ratio = whole_text_as<double>(argument->value);
  if (ratio && *ratio >= 0 && *ratio <= 1) return *ratio;
  argument->ignore(log, "a number from 0 to 1");
  return 1;
}

trace::Sampler otel_sampler(const Log& log) {
  const auto variable = OtelVariable::read("OTEL_TRACES_SAMPLER");
  if (!variable) return {};
  constexpr std::string_view prefix = "parentbased_";
  std::string name = variable->word();
  const bool follows_parent = name.starts_with(prefix);
  if (follows_parent) name.erase(0, prefix.size());
  if (name == "always_on") return {1, follows_parent};
  if (name == "always_off") return {0, follows_parent};
  if (name == "traceidratio") return {otel_ratio(log), follows_parent};
  variable->ignore(log,
                   "always_on, always_off or traceidratio, with or without parentbased_ first");
  return {};
}

std::optional<std::string> otel_url() {
  const auto endpoint = OtelVariable::of_exporter("ENDPOINT");
  if (!endpoint) return std::nullopt;
  std::string url = endpoint->value;
  if (endpoint->name == "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") return url;
  const std::size_t path_end = std::min(url.find_first_of("?#"), url.size());
  return url.insert(path_end, url.substr(0, path_end).ends_with('/') ? "v1/traces" : "/v1/traces");
}

bool is_otel_turned_off(const Log& log) {
  if (const auto disabled = OtelVariable::read("OTEL_SDK_DISABLED")) {
    if (disabled->word() == "true") return true;
    if (disabled->word() != "false") disabled->ignore(log, "true or false");
  }
  const auto exporters = OtelVariable::read("OTEL_TRACES_EXPORTER");
  if (!exporters || std::ranges::count(comma_separated(exporters->word()), "otlp") > 0)
    return false;
  if (exporters->word() != "none") {
    log.warning("no spans are exported, as OTEL_TRACES_EXPORTER lacks otlp; add that to it");
  }
  return true;
}

void check_otel_protocol(const Log& log) {
  const auto protocol = OtelVariable::of_exporter("PROTOCOL");
  if (!protocol || protocol->word() == "http/json") return;
  if (protocol->word() == "grpc") {
    throw InvalidInput{protocol->name +
                       " is grpc, which Onceward does not speak; set it to http/json, and give the "
                       "collector's HTTP port, which is usually 4318"};
  }
  // Collectors take JSON at the address where they take Protocol Buffers.
  protocol->ignore(log, "http/json, which is what Onceward sends");
}

trace::ExporterOptions otel_options(std::string url, const Log& log) {
  trace::ExporterOptions options{
      .url = std::move(url),
      .headers = otel_pairs(OtelVariable::of_exporter("HEADERS"), log),
      .resource_attributes = otel_pairs(OtelVariable::read("OTEL_RESOURCE_ATTRIBUTES"), log),
      .sampler = otel_sampler(log),
      .log_sink = log};
  if (const auto name = OtelVariable::read("OTEL_SERVICE_NAME")) {
    options.service_name = name->value;
  } else if (options.resource_attributes.contains("service.name")) {
    options.service_name = options.resource_attributes.at("service.name");
  }
  if (const auto file = OtelVariable::of_exporter("CERTIFICATE")) options.ca_file = file->value;
  read_otel_count(OtelVariable::of_exporter("TIMEOUT"), options.timeout, log);
  read_otel_count(OtelVariable::read("OTEL_BSP_SCHEDULE_DELAY"), options.batch_delay, log);
  read_otel_count(OtelVariable::read("OTEL_BSP_MAX_QUEUE_SIZE"), options.max_queue_spans, log);
  read_otel_count(OtelVariable::read("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"), options.max_batch_spans,
                  log);
  return options;
}

}  // namespace

Tracing::Tracing(const Log& log) {
  const std::optional<std::string> url = otel_url();
  if (!url || is_otel_turned_off(log)) return;
  try {
    check_otel_protocol(log);
    exporter_ = std::make_shared<trace::Exporter>(otel_options(*url, log));
    log.info("exporting spans as OTLP/HTTP with JSON");
  } catch (const InvalidInput& error) {
    log.warning(
        std::string{"no spans are exported, for a fault in the OTEL_EXPORTER_OTLP variables: "} +
        error.what());
  }
}

Tracing::~Tracing() {
  if (exporter_) exporter_->stop();
}

void Tracing::watch(any::Relay& relay) const {
  if (exporter_) relay.around(trace::Attempts{exporter_});
}

}  // namespace onceward::cli
