#define CHECKSUMMER checksummer_avx2
#include "kv/format/checksum_width.h"
