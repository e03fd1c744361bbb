#include "kernel.h"

#include "simd/scalar.h"

#include "kernel/all.h"

const kernel scalar_kernel = KERNEL("scalar");
