#include "apps/onceward/worker/subscribers/statement.hpp"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/predicate.hpp>
#include <cctype>
#include <onceward/error.hpp>
#include <onceward/wording.hpp>
#include <span>

namespace onceward::cli {
namespace {

constexpr auto npos = std::string_view::npos;

/// In the order of `Statement::Field`.
constexpr auto parameter_names =
    std::to_array<std::string_view>({":id", ":tag", ":key", ":group", ":payload"});

constexpr auto transaction_words = std::to_array<std::string_view>(
    {"abort", "begin", "commit", "end", "prepare", "release", "rollback", "savepoint", "start"});

/// These change the connection, which other subscribers use next.
constexpr auto connection_words =
    std::to_array<std::string_view>({"attach", "detach", "discard", "pragma", "reset", "set"});
/// After one of those, these make a change that ends with the transaction.
constexpr auto local_words =
    std::to_array<std::string_view>({"constraints", "defer_foreign_keys", "local", "transaction"});

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

bool is_name_part(char byte) {
  const auto code = static_cast<unsigned char>(byte);
  return std::isalnum(code) != 0 || byte == '_' || code >= 0x80;
}

struct Token {
  enum class Kind { blank, parameter, semicolon, other };
  Kind kind;
  std::string_view text;
};

/// Knows just enough SQL to tell parameters and semicolons from what only looks like them.
class Lexer {
 public:
  Lexer(std::string_view sql, any::Kind kind) : sql_{sql}, postgres_{kind == any::Kind::postgres} {}

  std::optional<Token> next() {
    if (at_ == sql_.size()) return std::nullopt;
    const std::size_t start = at_;
    const Token::Kind kind = advance();
    return Token{kind, sql_.substr(start, at_ - start)};
  }

 private:
  Token::Kind advance() {
    if (skip_blank()) return Token::Kind::blank;
    if (skip(";")) return Token::Kind::semicolon;
    if (skip("::") || skip_quoted()) return Token::Kind::other;
    const bool parameter = at_parameter();
    const char first = sql_[at_++];
    if (first == '[') ++open_brackets_;
    if (first == ']') --open_brackets_;
    if (parameter || is_name_part(first)) {
      while (is_name_part(ahead(0)) || ahead(0) == '$') ++at_;
    }
    return parameter ? Token::Kind::parameter : Token::Kind::other;
  }

  [[nodiscard]] bool at_parameter() const {
    const char sign = ahead(0);
    if (!postgres_) {
      return sign == '?' || ((sign == ':' || sign == '@' || sign == '$') && is_name_part(ahead(1)));
    }
    if (sign == '$') return is_digit(ahead(1));
    const bool in_slice =
        open_brackets_ > 0 && (is_name_part(sql_[at_ - 1]) || sql_[at_ - 1] == ')');
    return sign == ':' && is_name_part(ahead(1)) && !is_digit(ahead(1)) && !in_slice;
  }

  bool skip_blank() {
    if (std::isspace(static_cast<unsigned char>(ahead(0))) != 0) {
      ++at_;
    } else if (skip("--")) {
      at_ = std::min(sql_.find('\n', at_), sql_.size());
    } else if (skip("/*")) {
      for (int depth = 1; depth > 0;) {
        if (skip("*/")) {
          --depth;
        } else if (postgres_ && skip("/*")) {
          ++depth;
        } else {
          step_inside("/*");
        }
      }
    } else {
      return false;
    }
    return true;
  }

  // A doubled quote needs no care: it reads as two quoted tokens.
  bool skip_quoted() {
    if (skip_between("'", "'") || skip_between("\"", "\"")) return true;
    if (!postgres_) return skip_between("`", "`") || skip_between("[", "]");
    return skip_escape_string() || skip_dollar_quoted();
  }

  bool skip_escape_string() {
    if (!skip("E'") && !skip("e'")) return false;
    for (;;) {
      if (skip("''")) continue;
      if (skip("'")) return true;
      skip("\\");
      step_inside("E'");
    }
  }

  bool skip_dollar_quoted() {
    if (ahead(0) != '$' || is_digit(ahead(1))) return false;
    std::size_t length = 1;
    while (is_name_part(ahead(length))) ++length;
    const std::string_view mark = sql_.substr(at_, length + 1);
    return ahead(length) == '$' && skip_between(mark, mark);
  }

  bool skip_between(std::string_view opening, std::string_view closing) {
    if (!skip(opening)) return false;
    while (!skip(closing)) step_inside(opening);
    return true;
  }

  void step_inside(std::string_view opening) {
    if (at_ == sql_.size()) {
      throw InvalidInput{"the statement has a " + std::string{opening} + " that is never closed"};
    }
    ++at_;
  }

  bool skip(std::string_view text) {
    const bool found = sql_.substr(at_).starts_with(text);
    if (found) at_ += text.size();
    return found;
  }

  [[nodiscard]] char ahead(std::size_t bytes) const {
    return at_ + bytes < sql_.size() ? sql_[at_ + bytes] : '\0';
  }

  std::string_view sql_;
  bool postgres_;
  std::size_t at_ = 0;
  int open_brackets_ = 0;
};

bool is_among(std::span<const std::string_view> words, std::string_view word) {
  return std::ranges::any_of(words,
                             [&](std::string_view each) { return boost::iequals(each, word); });
}

/// `words` are the statement's tokens, without the blanks.
void check_effect(std::span<const std::string_view> words, any::Kind kind) {
  if (words.empty()) throw InvalidInput{"the statement is empty"};
  if (is_among(transaction_words, words[0])) {
    throw InvalidInput{"remove " + in_quotes(words[0]) +
                       ": the statements already run in one transaction, which Onceward commits"};
  }
  const bool local = words.size() > 1 && is_among(local_words, words[1]);
  if (is_among(connection_words, words[0]) && !local) {
    throw InvalidInput{in_quotes(words[0]) +
                       " would change the connection for other subscribers too; " +
                       (kind == any::Kind::postgres ? "use SET LOCAL" : "remove it")};
  }
}

}  // namespace

Statement::Statement(std::string_view sql, any::Kind kind) {
  if (sql.find('\0') != npos) throw InvalidInput{"the statement holds a NUL character; remove it"};
  bool ended = false;
  std::vector<std::string_view> words;
  Lexer lexer{sql, kind};
  while (const std::optional<Token> token = lexer.next()) {
    if (token->kind == Token::Kind::semicolon) {
      ended = true;
    } else if (token->kind == Token::Kind::blank) {
      if (!ended && !sql_.empty()) sql_ += token->text;
    } else if (ended) {
      throw InvalidInput{
          R"(one string holds several statements; write them as a list: sql = ["...", "..."])"};
    } else {
      words.push_back(token->text);
      const bool parameter = token->kind == Token::Kind::parameter;
      sql_ += parameter ? placeholder(token->text, kind) : std::string{token->text};
    }
  }
  check_effect(words, kind);
}

std::vector<std::string> statements_in(std::string_view script, any::Kind kind) {
  std::vector<std::string> statements;
  std::string text;
  const auto end_statement = [&] {
    if (!text.empty()) statements.push_back(Statement{std::exchange(text, {}), kind}.sql());
  };
  Lexer lexer{script, kind};
  while (const std::optional<Token> token = lexer.next()) {
    if (token->kind == Token::Kind::parameter) {
      throw InvalidInput{"nothing gives " + in_quotes(token->text) +
                         " a value here; write the value"};
    }
    if (token->kind == Token::Kind::semicolon) {
      end_statement();
    } else if (token->kind != Token::Kind::blank || !text.empty()) {
      text += token->text;
    }
  }
  end_statement();
  if (statements.empty()) throw InvalidInput{"the statement is empty"};
  return statements;
}

std::string Statement::placeholder(std::string_view name, any::Kind kind) {
  const auto* const known = std::ranges::find(parameter_names, name);
  if (known == parameter_names.end()) {
    throw InvalidInput{"unknown parameter " + in_quotes(name) + "; " +
                       suggestion(name, parameter_names)};
  }
  const auto field = static_cast<Field>(known - parameter_names.begin());
  const auto index = static_cast<std::size_t>(std::ranges::find(fields_, field) - fields_.begin());
  if (index == fields_.size()) fields_.push_back(field);
  const std::string number = std::to_string(index + 1);
  // Left to guess, PostgreSQL takes the type of the first use: after `:payload::jsonb`, a plain
  // `:payload` would be rewritten JSON. The space keeps `SELECT:id` from becoming one name.
  return kind == any::Kind::postgres ? " $" + number + "::text" : "?" + number;
}

std::vector<std::optional<std::string>> Statement::arguments(const Event& event) const {
  std::vector<std::optional<std::string>> values;
  for (const Field field : fields_) {
    switch (field) {
      case Field::id:
        values.emplace_back(event.id.str());
        break;
      case Field::tag:
        values.emplace_back(event.tag);
        break;
      case Field::key:
        values.push_back(event.key);
        break;
      case Field::group:
        values.push_back(event.group);
        break;
      case Field::payload:
        values.emplace_back(event.payload);
        break;
    }
  }
  return values;
}

}  // namespace onceward::cli
