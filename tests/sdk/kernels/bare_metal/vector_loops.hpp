#pragma once

#include "trial.hpp"

namespace lamina::testing {

// Tries the SDK's vector loops on random rows. Returns null, or what is wrong.
const char* fault_in_vector_loops(Dice& dice);

}  // namespace lamina::testing
