/* Decimal text to the nearest double, whatever the locale. */
#ifndef EDGE_HT_SCANNER_NUMBER_H
#define EDGE_HT_SCANNER_NUMBER_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the scanner reads eight characters at a time, in little-endian order"
#endif

enum { LEAST_POWER = -40, GREATEST_POWER = 23, MOST_DIGITS = 400 };

static const double exact_powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                      1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                      1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
static const uint32_t whole_powers[] = {1,      10,      100,      1000,     10000,
                                        100000, 1000000, 10000000, 100000000};

/* The leading 64 bits of each power of ten from LEAST_POWER, rounded down. */
static const uint64_t leading_bits[] = {
    0x8B61313BBABCE2C6, 0xAE397D8AA96C1B77, 0xD9C7DCED53C72255, 0x881CEA14545C7575,
    0xAA242499697392D2, 0xD4AD2DBFC3D07787, 0x84EC3C97DA624AB4, 0xA6274BBDD0FADD61,
    0xCFB11EAD453994BA, 0x81CEB32C4B43FCF4, 0xA2425FF75E14FC31, 0xCAD2F7F5359A3B3E,
    0xFD87B5F28300CA0D, 0x9E74D1B791E07E48, 0xC612062576589DDA, 0xF79687AED3EEC551,
    0x9ABE14CD44753B52, 0xC16D9A0095928A27, 0xF1C90080BAF72CB1, 0x971DA05074DA7BEE,
    0xBCE5086492111AEA, 0xEC1E4A7DB69561A5, 0x9392EE8E921D5D07, 0xB877AA3236A4B449,
    0xE69594BEC44DE15B, 0x901D7CF73AB0ACD9, 0xB424DC35095CD80F, 0xE12E13424BB40E13,
    0x8CBCCC096F5088CB, 0xAFEBFF0BCB24AAFE, 0xDBE6FECEBDEDD5BE, 0x89705F4136B4A597,
    0xABCC77118461CEFC, 0xD6BF94D5E57A42BC, 0x8637BD05AF6C69B5, 0xA7C5AC471B478423,
    0xD1B71758E219652B, 0x83126E978D4FDF3B, 0xA3D70A3D70A3D70A, 0xCCCCCCCCCCCCCCCC,
    0x8000000000000000, 0xA000000000000000, 0xC800000000000000, 0xFA00000000000000,
    0x9C40000000000000, 0xC350000000000000, 0xF424000000000000, 0x9896800000000000,
    0xBEBC200000000000, 0xEE6B280000000000, 0x9502F90000000000, 0xBA43B74000000000,
    0xE8D4A51000000000, 0x9184E72A00000000, 0xB5E620F480000000, 0xE35FA931A0000000,
    0x8E1BC9BF04000000, 0xB1A2BC2EC5000000, 0xDE0B6B3A76400000, 0x8AC7230489E80000,
    0xAD78EBC5AC620000, 0xD8D726B7177A8000, 0x878678326EAC9000, 0xA968163F0A57B400,
};

static inline bool is_digit(char c) { return (unsigned char)(c - '0') < 10; }

static inline uint64_t load_eight(const char *p) {
    uint64_t bytes;
    memcpy(&bytes, p, sizeof bytes);
    return bytes;
}

static inline uint64_t multiply_high(uint64_t a, uint64_t b) {
#ifdef __SIZEOF_INT128__
    return (uint64_t)((unsigned __int128)a * b >> 64);
#else
    uint64_t a_low = (uint32_t)a, a_high = a >> 32, b_low = (uint32_t)b, b_high = b >> 32;
    uint64_t middle = a_high * b_low + (a_low * b_low >> 32);
    return a_high * b_high + (middle >> 32) + ((a_low * b_high + (uint32_t)middle) >> 32);
#endif
}

/* digits x 10^power by one multiplication, after Eisel and Lemire. The product is low by less
 * than two units, so it gives up where that could change the rounding: about once in 500. */
static inline bool round_product(uint64_t digits, int power, double *value) {
    if (digits == 0 || power < LEAST_POWER || power > GREATEST_POWER) return false;
    int zeros = __builtin_clzll(digits);
    uint64_t product = multiply_high(digits << zeros, leading_bits[power - LEAST_POWER]);
    int dropped = 10 + (int)(product >> 63);
    uint64_t half = (uint64_t)1 << (dropped - 1);
    if ((product & (2 * half - 1)) - (half - 1) <= 1) return false;
    uint64_t mantissa = ((product >> (dropped - 1)) + 1) >> 1;
    int exponent = (217706 * power >> 16) + 1 - zeros + dropped; /* 217706 / 2^16 is log2(10) */
    /* The mantissa's leading bit, and any carry from rounding, add into the exponent field. */
    uint64_t bits = ((uint64_t)(exponent + 1074) << 52) + mantissa;
    memcpy(value, &bits, sizeof bits);
    return true;
}

/* strtod depends on the locale only for the decimal mark, so it is given a number without one. */
static __attribute__((noinline)) double round_slowly(const char *from, const char *to, int power) {
    char text[MOST_DIGITS + 16], *out = text;
    for (; from < to; from++)
        if (is_digit(*from)) *out++ = *from;
    snprintf(out, 16, "e%d", power);
    double value = strtod(text, NULL);
    return isinf(value) ? NAN : value;
}

/* Appends a run of digits to `digits`. Short runs tend to have one length, which the processor
 * learns. Long ones do not, so they go eight at a time with no branch on each digit. */
static inline const char *append_digits(const char *p, const char *end, uint64_t *digits) {
    for (const char *first = p; end - p >= 8;) {
        uint64_t lanes = load_eight(p) ^ 0x3030303030303030;
        uint64_t others = ((lanes + 0x7676767676767676) | lanes) & 0x8080808080808080;
        if (p == first && (uint32_t)others) break;
        int count = 8;
        if (others) {
            count = __builtin_ctzll(others) >> 3;
            lanes = lanes << (63 - 8 * count) << 1;
        }
        lanes = (lanes * 2561 >> 8) & 0x00FF00FF00FF00FF;     /* pairs: 10 << 8 | 1 */
        lanes = (lanes * 6553601 >> 16) & 0x0000FFFF0000FFFF; /* fours: 100 << 16 | 1 */
        *digits = *digits * whole_powers[count] + (lanes * 42949672960001 >> 32);
        if (others) return p + count;
        p += 8;
    }
    for (; is_digit(*p); p++) *digits = *digits * 10 + (uint64_t)(*p - '0');
    return p;
}

/* Reads the number at `p` and returns its end, or NULL if there is none. One too large is NaN.
 * The character before `end` must be one that no number holds. */
static inline __attribute__((always_inline)) const char *
parse_number(const char *p, const char *end, char decimal, double *value) {
    bool negative = *p == '-';
    p += negative | (*p == '+');
    const char *first = p;
    uint64_t digits = 0;
    for (; is_digit(*p); p++) digits = digits * 10 + (uint64_t)(*p - '0');
    int count = (int)(p - first), power = 0;
    if (*p == decimal) {
        const char *fraction = p + 1;
        p = append_digits(fraction, end, &digits);
        power = (int)(fraction - p);
        count -= power;
    }
    if ((unsigned)count - 1 >= MOST_DIGITS) return NULL;
    const char *last = p;
    if ((*p | 0x20) == 'e') {
        int sign = *++p == '-' ? -1 : 1, exponent = 0;
        p += *p == '-' || *p == '+';
        if (!is_digit(*p)) return NULL;
        for (; is_digit(*p); p++)
            if (exponent < 100000) exponent = exponent * 10 + (*p - '0');
        power += sign * exponent;
    }
    double magnitude;
    if (count <= 15 && power <= 0 && power >= -22) { /* both are exact, so one rounding */
        magnitude = (double)(int64_t)digits;
        if (power) magnitude /= exact_powers[-power];
    } else {
        for (const char *q = first; count > 19 && (*q == '0' || *q == decimal); q++)
            count -= *q == '0';
        if (count > 19 || !round_product(digits, power, &magnitude))
            magnitude = round_slowly(first, last, power);
    }
    uint64_t bits; /* signs are unpredictable, so this one is set without a branch */
    memcpy(&bits, &magnitude, sizeof bits);
    bits |= (uint64_t)negative << 63;
    memcpy(value, &bits, sizeof bits);
    return p;
}

#endif
