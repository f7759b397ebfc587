/* Declares the CPU functions too. */
#define ENABLE_ESMI_LIB
#include <amd_smi/amdsmi.h>
