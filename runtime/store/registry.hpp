#pragma once

#include <cstdint>
#include <map>
#include <onceward/time.hpp>
#include <optional>
#include <string>
#include <vector>

namespace onceward::detail {

/// A subscriber under all of its names.
struct Recipient {
  std::string name;
  /// What its receipts are kept under, and its idempotency keys follow from.
  std::string first_name;
  /// The present one and each former one. Its rows and discards may have any of them.
  std::vector<std::string> names;
  std::vector<std::string> tags;
};

/// What a store has recorded of its subscribers, in one snapshot.
struct Registry {
  /// How far a rebuild has come. Claims leave the subscriber out in any but the first.
  enum class Rebuild : std::uint8_t {
    none,
    held,   ///< Nothing is reset yet.
    reset,  ///< Its rows are being made pending again.
  };
  struct Subscriber {
    std::vector<std::string> tags{};
    bool has_start = false;              ///< The worker that last started it gave it a `start`.
    std::vector<std::string> dropped{};  ///< Those of its tags that that worker does not handle.
    /// Whether all of that worker's handlers for it work in transactions, if one has said so.
    std::optional<bool> can_rebuild{};
    Rebuild rebuild = Rebuild::none;
  };
  struct Rename {
    std::string former;
    std::string name;
    std::string first_name;
    bool moving = false;  ///< Some rows may still have the former name.
  };
  /// A subscription that is still to get its history.
  struct CatchUp {
    std::string subscriber;
    std::string tag;
    Timestamp due;  ///< Just before the oldest event that waited when it was recorded.
    /// Cleanup has deleted the proof of what the subscriber had up to then.
    std::optional<Timestamp> forgotten_until;
  };
  /// Each change to the registry gives it a new one.
  enum class Version : std::int64_t {};

  Version version{};
  std::map<std::string, Subscriber> subscribers{};
  std::vector<Rename> renames{};
  std::vector<CatchUp> catch_ups{};

  /// Null unless it is a former name.
  [[nodiscard]] const Rename* rename_from(const std::string& former) const;
  /// The rename to this name whose rows are still being moved, or null.
  [[nodiscard]] const Rename* move_to(const std::string& name) const;
  /// For a name that is not recorded, one with no tags.
  [[nodiscard]] Recipient recipient(const std::string& name) const;
  [[nodiscard]] Rebuild rebuild_of(const std::string& name) const;
  /// Whether its rows are not all in place yet, so that nothing may be claimed for it.
  [[nodiscard]] bool is_behind(const std::string& name) const;
};

/// What is to change in the registry for one subscriber.
struct RegistryChange {
  enum class History : std::uint8_t {
    none,
    gap,  ///< It has missed nothing, but another's worker may route events before it is recorded.
    all,  ///< Also the events that have failed for want of a subscription.
  };

  Recipient recipient;  ///< With the tags that it had before.
  std::optional<std::string> former{};
  std::vector<std::string> new_tags{};
  bool has_start = false;
  std::vector<std::string> dropped{};
  std::optional<bool> can_rebuild{};
  History history = History::none;  ///< Of the new tags.
  std::optional<Timestamp> forgotten_until{};

  /// Those that it has after the change.
  [[nodiscard]] std::vector<std::string> all_tags() const;
};

}  // namespace onceward::detail
