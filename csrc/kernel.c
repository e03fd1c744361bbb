/* Chooses the kernel at run time. */
#include "kernel.h"

#if defined(__arm__)
#include <sys/auxv.h>
#endif

const kernel *active_kernel = &scalar_kernel;

static const kernel *available(uint32_t index) {
    const kernel *vector = NULL;
#if defined(HAS_AVX2_KERNEL)
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
        __builtin_cpu_supports("bmi2"))
        vector = &avx2_kernel;
#elif defined(HAS_NEON_KERNEL) && defined(__arm__)
    if (getauxval(AT_HWCAP) & HWCAP_ARM_NEON) vector = &neon_kernel;
#elif defined(HAS_NEON_KERNEL)
    vector = &neon_kernel;
#endif
    index += !vector;
    return index == 0 ? vector : index == 1 ? &scalar_kernel : NULL;
}

__attribute__((constructor)) static void use_best(void) { active_kernel = available(0); }

const char *eht_simd(void) { return active_kernel->name; }

const char *eht_simd_available(uint32_t index) {
    return available(index) ? available(index)->name : NULL;
}

eht_status eht_simd_use(const char *name) {
    for (uint32_t index = 0; available(index); index++) {
        if (strcmp(available(index)->name, name)) continue;
        active_kernel = available(index);
        return EHT_OK;
    }
    return EHT_BAD_ARGUMENT;
}
