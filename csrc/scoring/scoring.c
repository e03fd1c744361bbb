#include "scoring.h"

#include <float.h>

static inline void add_verdict(eht_tally *tally, eht_verdict v, double *likelihood) {
    tally->confusion[(size_t)v.truth * (tally->stride + 1) + (size_t)(v.answer + 1)]++;
    tally->rules_right[v.rules_right]++;
    if (v.answer < 0) return;
    /* A running product spares a logarithm for each row. The floor is scikit-learn's. */
    *likelihood *= v.truth_probability > FLT_EPSILON ? v.truth_probability : FLT_EPSILON;
    if (*likelihood < 0x1p-512) {
        *likelihood *= 0x1p512;
        tally->rescalings++;
    }
    float scaled = v.confidence * EHT_CONFIDENCE_BINS;
    int bin = scaled >= 0 && scaled < EHT_CONFIDENCE_BINS ? (int)scaled : EHT_CONFIDENCE_BINS - 1;
    tally->overconfidence[bin] += (double)v.confidence - (v.answer == v.truth);
}

void eht_tally_verdicts(eht_tally *tally, const eht_verdict *verdicts, size_t count) {
    for (size_t i = 0; i < count; i++) add_verdict(tally, verdicts[i], &tally->likelihood);
}

/* Shows the rules a label, and returns which of them had it right. */
static inline uint8_t try_rules(uint64_t *counts, eht_guess *now, eht_guess known, int16_t truth) {
    int repeated = now->last == truth || now->last < 0;
    uint64_t seen = ++counts[truth];
    if (now->majority < 0 || seen + (truth < now->majority) > counts[now->majority])
        now->majority = truth; /* a tie goes to the earlier class */
    now->last = truth;
    return (uint8_t)((known.majority == truth) << EHT_MAJORITY |
                     (known.last == truth) << EHT_REPEAT |
                     (now->majority == truth) << EHT_KAPPA_MAJORITY | repeated << EHT_KAPPA_REPEAT);
}

void eht_score(eht_scorer *scorer, const eht_answered *answered) {
    const eht_answered a = *answered;
    int16_t column_of[EHT_SCORED_CLASSES];
    for (int class = 0; class < EHT_SCORED_CLASSES; class ++) column_of[class] = -1;
    for (uint32_t i = 0; i < a.answer_count; i++) column_of[a.answer_classes[i]] = (int16_t)i;

    /* In locals, since any of the stores below could otherwise alias them. */
    eht_guess guess = scorer->guess;
    uint32_t next_guess = scorer->next_guess, next_verdict = scorer->next_verdict;
    double likelihood = scorer->tally.likelihood;
    for (size_t row = 0; row < a.rows; row++) {
        if (a.truths[row] >= 0) {
            eht_verdict v = {.truth = (int16_t)a.truth_classes[a.truths[row]], .answer = -1};
            v.rules_right = try_rules(scorer->counts, &guess, scorer->guesses[next_guess], v.truth);
            if (a.answers[row] >= 0) {
                const float *probabilities = a.probabilities + row * a.stride;
                v.answer = (int16_t)a.answer_classes[a.answers[row]];
                v.confidence = probabilities[a.answers[row]];
                if (column_of[v.truth] >= 0)
                    v.truth_probability = probabilities[column_of[v.truth]];
            }
            add_verdict(&scorer->tally, v, &likelihood);
            scorer->window[next_verdict] = v;
            if (++next_verdict == scorer->window_size) next_verdict = 0;
        }
        scorer->guesses[next_guess] = guess;
        if (++next_guess == scorer->guess_count) next_guess = 0;
    }
    scorer->guess = guess;
    scorer->next_guess = next_guess;
    scorer->next_verdict = next_verdict;
    scorer->tally.likelihood = likelihood;
}
