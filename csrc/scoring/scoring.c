#include "scoring.h"

#include <float.h>
#include <string.h>

/* Whether an answer is right cannot be foreseen, so nothing here branches on it or on a confidence.
 * Compilers choose between integers without a branch, and probabilities sort as their bits do. */
static inline float clamped(float value, float least, float most) {
    int32_t bits, low, high;
    memcpy(&bits, &value, sizeof bits);
    memcpy(&low, &least, sizeof low);
    memcpy(&high, &most, sizeof high);
    bits = bits < low ? low : bits;
    bits = bits > high ? high : bits;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline void add_verdict(eht_tally *tally, eht_verdict v, double *likelihood) {
    tally->confusion[(size_t)v.truth * (tally->stride + 1) + (size_t)(v.answer + 1)]++;
    tally->rules_right[v.rules_right]++;
    if (v.answer < 0) return;
    /* A running product spares a logarithm for each row. The floor is scikit-learn's. */
    *likelihood *= clamped(v.truth_probability, FLT_EPSILON, 1);
    if (*likelihood < 0x1p-512) {
        *likelihood *= 0x1p512;
        tally->rescalings++;
    }
    static const double rightness[2] = {0, 1};
    int bin = (int)(clamped(v.confidence, 0, 0.99f) * EHT_CONFIDENCE_BINS);
    tally->overconfidence[bin] += v.confidence - rightness[v.answer == v.truth];
}

void eht_tally_verdicts(eht_tally *tally, const eht_verdict *verdicts, size_t count) {
    for (size_t i = 0; i < count; i++) add_verdict(tally, verdicts[i], &tally->likelihood);
}

/* Shows the rules a label, and returns which of them had it right. */
static inline uint32_t try_rules(uint64_t *counts, eht_guess *now, eht_guess known, int32_t truth) {
    int repeated = (now->last == truth) | (now->last < 0);
    uint64_t seen = ++counts[truth];
    /* A tie goes to the earlier class. */
    int16_t most = now->majority;
    if (most < 0 || seen + (truth < most) > counts[most]) now->majority = (int16_t)truth;
    now->last = (int16_t)truth;
    return (
        uint32_t)((known.majority == truth) << EHT_MAJORITY | (known.last == truth) << EHT_REPEAT |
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
            eht_verdict v = {.truth = a.truth_classes[a.truths[row]], .answer = -1};
            v.rules_right = try_rules(scorer->counts, &guess, scorer->guesses[next_guess], v.truth);
            if (a.answers[row] >= 0) {
                const float *probabilities = a.probabilities + row * a.stride;
                v.answer = a.answer_classes[a.answers[row]];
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
