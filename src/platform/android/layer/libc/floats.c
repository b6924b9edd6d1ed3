/* The functions of libm whose constants differ. */
#include "layer.h"

#include <fenv.h>
#include <math.h>

/* bionic has the mode in the lowest bits, and glibc where the CPU's register has it. */
#define ROUNDING_SHIFT 22

int bionic_fegetround(void) {
    return fegetround() >> ROUNDING_SHIFT;
}

int bionic_fesetround(int mode) {
    return fesetround((mode & 3) << ROUNDING_SHIFT);
}

const fenv_t bionic___fe_dfl_env;

#define CLASSIFIER(suffix, type)                               \
    int bionic___fpclassify##suffix(type value) {              \
        return __builtin_fpclassify(2, 1, 4, 8, 16, value);    \
    }                                                          \
    int bionic___isfinite##suffix(type value) {                \
        return isfinite(value);                                \
    }                                                          \
    int bionic___isnormal##suffix(type value) {                \
        return isnormal(value);                                \
    }
CLASSIFIER(, double)
CLASSIFIER(f, float)
CLASSIFIER(l, long double)
