#define CHECKSUMMER checksummer_avx512
#include "kv/checksum_width.h"
