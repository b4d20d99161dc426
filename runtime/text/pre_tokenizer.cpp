#include "runtime/text/pre_tokenizer.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <cstdint>
#include <limits>

#include "base/error.hpp"
#include "runtime/text/utf8.hpp"

namespace baton {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

class PreTokenizer::Pattern {
 public:
  explicit Pattern(std::string_view text) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(
        pcre2_compile(units(text), text.size(), PCRE2_UTF | PCRE2_UCP, &error, &offset, nullptr));
    BATON_ASSERT(code_ != nullptr);
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where this fails, PCRE2 interprets
  }

  const pcre2_code* code() const { return code_.get(); }

 private:
  Owned<pcre2_code> code_{nullptr, pcre2_code_free};
};

// The state of one call to split().
class PreTokenizer::Search {
 public:
  Search(const PreTokenizer& owner, const Emit& emit) : owner_(owner), emit_(emit) {
    if (!match_ || !context_) throw std::bad_alloc();
    // The patterns are linear, but one long run of spaces would pass the default limit.
    pcre2_set_match_limit(context_.get(), std::numeric_limits<std::uint32_t>::max());
  }

  // Applies the patterns from `level` on, to valid UTF-8.
  void split(std::string_view text, std::size_t level) {
    if (text.empty()) return;
    if (level == owner_.patterns_.size()) return emit_(text);
    std::size_t done = 0;
    while (done < text.size()) {
      const int result =
          pcre2_match(owner_.patterns_[level]->code(), units(text), text.size(), done,
                      PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match_.get(), context_.get());
      if (result == PCRE2_ERROR_NOMATCH) break;
      if (result < 0) throw Error("cannot split the text into words: PCRE2 error {}", result);
      const std::size_t begin = pcre2_get_ovector_pointer(match_.get())[0];
      const std::size_t end = pcre2_get_ovector_pointer(match_.get())[1];
      split(text.substr(done, begin - done), level + 1);
      split(text.substr(begin, end - begin), level + 1);
      done = end;
    }
    split(text.substr(done), level + 1);
  }

 private:
  const PreTokenizer& owner_;
  const Emit& emit_;
  Owned<pcre2_match_data> match_{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context_{pcre2_match_context_create(nullptr),
                                      pcre2_match_context_free};
};

PreTokenizer::PreTokenizer(const SplitRules& rules) {
  for (const std::string_view text : rules.patterns) {
    patterns_.push_back(std::make_shared<const Pattern>(text));
  }
}

void PreTokenizer::split(std::string_view text, const Emit& emit) const {
  Search search(*this, emit);
  while (true) {
    const std::size_t valid = valid_utf8_prefix(text);
    search.split(text.substr(0, valid), 0);
    if (valid == text.size()) return;
    emit(text.substr(valid, 1));
    text.remove_prefix(valid + 1);
  }
}

}  // namespace baton
