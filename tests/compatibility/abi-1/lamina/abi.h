/* The whole layer ABI, for plugins in C. Start reading at abi/plugin.h. */
#ifndef LAMINA_ABI_H
#define LAMINA_ABI_H

#include "abi/arithmetic.h"
#include "abi/cost.h"
#include "abi/dataflow.h"
#include "abi/examples.h"
#include "abi/plugin.h"
#include "abi/prepare.h"
#include "abi/quantization.h"
#include "abi/rewrite.h"
#include "abi/scratch.h"
#include "abi/traits.h"

#endif
