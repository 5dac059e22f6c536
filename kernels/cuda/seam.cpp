#include "kernels/modules/module.hpp"

const char* muonbench_module_seam() { return MUONBENCH_SEAM_ID; }
