/* Include after a vocabulary. Each file builds on those above it. */
#include "../prune.h"
#include "../simd/functions.h"

#include "encode.h"
#include "route.h"
#include "statistics.h"

#include "bayes.h"
#include "blend_row.h"
#include "gain.h"

#include "blend.h"

#include "blend_explain.h"
#include "blend_learn.h"
#include "forest.h"

#define KERNEL(name)                                                                               \
    {                                                                                              \
        name, encode, refresh, find_split, run_bayes, explain_bayes, run_members, run_blend,       \
            explain_blend, rescale_bytes                                                           \
    }
