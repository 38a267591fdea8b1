#define CHECKSUMMER checksummer_avx2
#include "kv/checksum_width.h"
