#define CHECKSUMMER checksummer_avx512
#include "kv/format/checksum_width.h"
