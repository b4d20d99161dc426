#pragma once

#include "runtime/model/layer_builder.hpp"

namespace baton {

// Queries grow by 1 + warmth x ln(1 + n) after n whole periods, if the model sets a warmth. The
// period is the setting `period_key`, or else the trained context.
Tensor warm_queries(LayerBuilder& b, Tensor queries, std::string_view period_key);

}  // namespace baton
