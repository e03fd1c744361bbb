/* Gives seeded input to the scanner's fuzz target, for processors that libFuzzer does not run on.
 * On 32-bit ones this is what tests the long multiplication in number.h. */
#include <stdio.h>

#include "fuzz_scanner.c"
#include "scanner/scanner.c"

static uint32_t below(uint32_t bound) {
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(state >> 33) % bound;
}

int main(void) {
    char text[256];
    for (int i = 0; i < 100000; i++) {
        int length = snprintf(text, sizeof text, "%u.%09u%ue%d\n", below(1000), below(1000000000),
                              below(1u << below(31)), (int)below(70) - 35);
        check_number(text, (size_t)length);
    }
    static const char characters[] = "00111,,,,;;.-e \t\"'a{}%\n\r";
    for (int i = 0; i < 5000; i++) {
        size_t length = 4 + below(sizeof text - 4);
        for (size_t j = 0; j < length; j++)
            text[j] = j < 4 ? (char)below(256) : characters[below(sizeof characters - 1)];
        LLVMFuzzerTestOneInput((const uint8_t *)text, length);
    }
    puts("the scanner passed");
    return 0;
}
