#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <onceward/relay.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// The engine's side of docs/protocol.md.
namespace onceward::attach {

inline constexpr int protocol_version = 1;
/// Of a client's message, without its line feed.
inline constexpr std::size_t most_message_bytes = std::size_t{1} << 20U;

enum class Kind : std::uint8_t { sets, adds, calls };

struct Handler {
  std::string subscriber{};
  std::vector<std::string> tags{};
  Kind kind = Kind::calls;
  bool batch = false;
  bool on_dead = false;
  std::string options = "{}";  ///< A JSON object, which this library does not read.
};

struct Hello {
  bool drain = false;
  bool prepares = false;
  std::size_t most_steps = 1;
  std::string options = "{}";  ///< As in `Handler`.
  std::vector<Handler> handlers{};
};

struct Streams {
  /// Waits for the next bytes, which are valid until the next call. They are empty at the end.
  std::function<std::string_view()> read;
  /// Gives false if the client can no longer be reached. One thread at a time calls it.
  std::function<bool(std::string_view)> write;
};

class Link;

/// The program that has the handlers. Copies share it. Thread-safe, but only one thread may read.
class Client {
 public:
  explicit Client(Streams streams);

  /// Reads the first message, unless the input ends before it. Throws `InvalidInput`.
  [[nodiscard]] std::optional<Hello> await_hello() const;

  /// Reads all further messages, and calls `stop` when the client asks for that. When the input
  /// ends, or a message is refused with `InvalidInput`, its running handlers count as crashed.
  void listen(const std::function<void()>& stop) const;

  /// Gives the relay the hello's handlers. `options` has an element for each. Throws
  /// `InvalidInput`.
  void subscribe(AnyRelay& relay, const Hello& hello,
                 const std::vector<SubscriberOptions>& options) const;

  /// Until this call, the client gets no event. `database` names the kind of the relay's store.
  void say_ready(const AnyRelay& relay, std::string_view database) const;
  void say_stopped(const Stopped& stopped) const;
  void say_drained(const Drained& drained) const;
  void say_error(std::string_view error) const;

 private:
  std::shared_ptr<Link> link_;
};

}  // namespace onceward::attach
