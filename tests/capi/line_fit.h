#pragma once

#include "anydnn/anydnn.h"

#ifdef __cplusplus
extern "C"
#endif
    anydnn_status fit_line(double learning_rate, float line[2]);
