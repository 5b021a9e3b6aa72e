// Appends in a D1 batch, and counts the event in another.
//
// Usage: d1 d1://ACCOUNT/DATABASE    (an empty database, and CLOUDFLARE_API_TOKEN set)

#include <iostream>
#include <onceward/d1.hpp>
#include <string>

namespace {

struct PostLiked {
  static constexpr std::string_view tag = "PostLiked";
  int post_id = 0;
};
ONCEWARD_EVENT(PostLiked, post_id)

void like(const std::string& address, int post_id, const std::string& reader) {
  auto store = onceward::d1::open(address);

  store.transact([](auto& tx) {
    tx.db().add("CREATE TABLE likes (post_id INTEGER, reader TEXT)");
    tx.db().add("CREATE TABLE totals (post_id INTEGER PRIMARY KEY, likes INTEGER)");
  });

  store.transact([&](auto& tx) {
    tx.db().add("INSERT INTO likes VALUES (?, ?)", {post_id, reader});
    tx.append(PostLiked{post_id});
  });
}

onceward::Drained count_likes(const std::string& address) {
  onceward::Relay relay{onceward::d1::open(address)};
  relay.on<PostLiked>("stats.likes").adds([](const PostLiked& event, auto& tx) {
    tx.db().add("INSERT INTO totals VALUES (?, 1) ON CONFLICT DO UPDATE SET likes = likes + 1",
                {event.post_id});
  });
  return relay.drain_once();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument{"usage: d1 d1://ACCOUNT/DATABASE"};
  like(argv[1], 7, "reader-1");
  const std::size_t counted = count_likes(argv[1]).processed;
  std::cout << "likes counted: " << counted << '\n';
  return counted == 1 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
