#include "runtime/api/served_model.hpp"

namespace baton {

ServedModel::ServedModel(std::string model_name, const Metadata& metadata)
    : name(std::move(model_name)),
      takes_reasoning_effort(metadata.get_or<std::string>("tokenizer.chat_template", "")
                                 .contains("reasoning_effort")) {
  if (Tokenizer::is_in(metadata)) tokenizer.emplace(metadata);
  try {
    require_tokenizer();
    chat.emplace(metadata);
  } catch (const InputError& error) {
    why_no_chat = error.what();
  }
}

const Tokenizer& ServedModel::require_tokenizer() const {
  if (!tokenizer) throw InputError("the model has no tokenizer, and takes only token ids");
  return *tokenizer;
}

}  // namespace baton
