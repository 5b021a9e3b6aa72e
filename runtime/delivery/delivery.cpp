#include <onceward/delivery.hpp>

namespace onceward {

struct Delivery::Kept {
  Event event;
  std::string subscriber;
  std::string first_name;
};

Delivery::Delivery(const Delivery& other) { *this = other; }

Delivery& Delivery::operator=(const Delivery& other) {
  if (this == &other) return *this;
  kept_ = other.kept_
              ? other.kept_
              : std::make_shared<const Kept>(Kept{*other.event_, std::string{other.subscriber_},
                                                  std::string{other.first_name_}});
  event_ = &kept_->event;
  subscriber_ = kept_->subscriber;
  first_name_ = kept_->first_name;
  curfew_ = other.curfew_;
  return *this;
}

}  // namespace onceward
