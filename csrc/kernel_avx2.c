/* Only this file may use AVX2; the rest must run on any x86-64. */
#include "kernel.h"

#ifdef HAS_AVX2_KERNEL
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,bmi,bmi2"))), apply_to = function)
#else
#pragma GCC target("avx2,bmi,bmi2")
#endif

#include "simd/avx2.h"

#include "kernel/all.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const kernel avx2_kernel = KERNEL("avx2");
#endif
