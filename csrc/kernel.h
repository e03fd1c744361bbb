/* The hot loops. They are written once, in kernel/, and compiled for each instruction set by
 * kernel_<name>.c. All give the same bits. */
#ifndef EHT_KERNEL_H
#define EHT_KERNEL_H

#include "block.h"
#include "forest.h"
#include "growth.h"
#include "model.h"

typedef struct {
    const char *name;
    /* Encodes the numbers. Returns the first learned step that breaks the schema, or the count. */
    uint32_t (*encode)(const encoder *from, const binding *bound, block *rows);
    void (*refresh)(const predictor *kind, class_entry *entry, uint32_t gaussian_groups);
    void (*find_split)(const tree *owner, const leaf *candidate, double seen, split *best);
    void (*run_bayes)(eht_model *model, const block *rows, const eht_answers *answers);
    void (*explain_bayes)(const eht_model *model, const leaf *reached, const float *row,
                          eht_reasons *reasons);
    /* Leaves the votes of a forest's members, from `first` up to `end`, on the desk. */
    void (*run_members)(eht_model *model, uint32_t first, uint32_t end, const block *rows,
                        const desk *work);
    void (*run_blend)(eht_model *model, const block *rows, const eht_answers *answers);
    void (*explain_blend)(const eht_model *model, const leaf *reached, const float *row,
                          eht_reasons *reasons);
    void (*rescale_bytes)(const rescaling *change, uint8_t table[256]);
} kernel;

extern const kernel *active_kernel;
extern const kernel scalar_kernel, avx2_kernel, neon_kernel;

#if defined(__x86_64__)
#define HAS_AVX2_KERNEL
/* Only GCC can switch NEON on for one file of a 32-bit build that must also run without it. */
#elif defined(__ARM_NEON) || (defined(__arm__) && defined(__ARM_FP) && !defined(__clang__))
#define HAS_NEON_KERNEL
#endif

#endif
