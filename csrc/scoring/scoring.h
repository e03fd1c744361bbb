/* Counts a model's answers against the true labels. The caller owns all memory. */
#ifndef EDGE_HT_SCORING_H
#define EDGE_HT_SCORING_H

#include <stddef.h>
#include <stdint.h>

enum { EHT_SCORED_CLASSES = 256, EHT_CONFIDENCE_BINS = 10 };

/* The rules that need no model. The first two know only the labels that have arrived. The last
 * two are MOA's, for kappa-M and kappa-T: they see each label at once, its own row's included for
 * the majority, and start from the first class. */
enum { EHT_MAJORITY, EHT_REPEAT, EHT_KAPPA_MAJORITY, EHT_KAPPA_REPEAT, EHT_RULES };

/* One labelled row. */
typedef struct {
    int32_t truth, answer; /* answer is -1 for none */
    uint32_t rules_right;  /* a bit for each rule */
    float truth_probability, confidence;
} eht_verdict;

typedef struct {
    uint64_t *confusion;                  /* [truth * (stride + 1) + answer + 1] */
    uint32_t stride;                      /* at least the number of classes */
    uint64_t rules_right[1 << EHT_RULES]; /* rows, by their verdict's bits */
    /* The product of the true labels' probabilities is likelihood / 2^(512 * rescalings). */
    double likelihood;
    uint64_t rescalings;
    double overconfidence[EHT_CONFIDENCE_BINS]; /* summed confidence, less the right answers */
} eht_tally;

typedef struct {
    int16_t majority, last;
} eht_guess;

typedef struct {
    eht_tally tally;
    uint64_t counts[EHT_SCORED_CLASSES];
    eht_guess guess;
    eht_guess *guesses; /* a ring of delay + 1: what the rules knew after each recent row */
    uint32_t guess_count, next_guess;
    eht_verdict *window; /* a ring of the latest verdicts */
    uint32_t window_size, next_verdict;
} eht_scorer;

typedef struct {
    size_t rows;
    const int32_t *truths;      /* indexes into truth_classes; -1 is not scored */
    const int32_t *answers;     /* indexes into answer_classes, or -1 */
    const float *probabilities; /* `stride` a row, of which the first answer_count are used */
    const int32_t *truth_classes, *answer_classes;
    uint32_t answer_count, stride;
} eht_answered;

void eht_score(eht_scorer *scorer, const eht_answered *answered);
void eht_tally_verdicts(eht_tally *tally, const eht_verdict *verdicts, size_t count);

#endif
