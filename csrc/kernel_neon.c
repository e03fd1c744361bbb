/* On 32-bit ARM only this file may use NEON; the rest must run on an ARMv6. */
#if defined(__arm__) && defined(__ARM_FP) && !defined(__ARM_NEON) && !defined(__clang__)
#pragma GCC target("arch=armv7-a,fpu=neon")
#endif

#include "kernel.h"

#ifdef HAS_NEON_KERNEL
#include <arm_neon.h>

#include "simd/neon.h"

#include "kernel/all.h"

const kernel neon_kernel = KERNEL("neon");
#endif
