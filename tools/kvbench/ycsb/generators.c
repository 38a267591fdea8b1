#include "tools/kvbench/ycsb/generators.h"

#include <math.h>

#include "kv/base/bytes.h"

#define FNV_BASIS UINT64_C(0xcbf29ce484222325)
#define FNV_PRIME UINT64_C(1099511628211)

#define THETA 0.99
#define ZETA_OF_TWO 1.5034777750283594
#define SCRAMBLED_ITEMS UINT64_C(10000000001)
#define SCRAMBLED_ZETA 26.46902820178302

uint64_t ycsb_hash(uint64_t number)
{
	uint64_t hash = FNV_BASIS;

	for (int i = 0; i < 8; i++, number >>= 8)
		hash = (hash ^ (number & 0xff)) * FNV_PRIME;
	return hash >> 63 != 0 ? 0 - hash : hash;
}

static double eta_numerator(uint64_t items)
{
	return 1 - pow(2.0 / (double)items, 1 - THETA);
}

/* Up to two items, every draw is settled before eta is used, and its formula divides by zero. */
static void update_eta(struct zipfian *zipfian)
{
	if (zipfian->items > 2)
		zipfian->eta = zipfian->eta_numerator / (1 - ZETA_OF_TWO / zipfian->zeta);
}

void zipfian_init(struct zipfian *zipfian, uint64_t items)
{
	*zipfian = (struct zipfian){.eta_numerator = eta_numerator(max_u64(items, 3))};
	zipfian_grow(zipfian, items);
}

void zipfian_init_scrambled(struct zipfian *zipfian)
{
	*zipfian = (struct zipfian){
		.items = SCRAMBLED_ITEMS,
		.zeta = SCRAMBLED_ZETA,
		.eta_numerator = eta_numerator(SCRAMBLED_ITEMS),
	};
	update_eta(zipfian);
}

/* As in YCSB, eta's numerator keeps the first number of items. */
void zipfian_grow(struct zipfian *zipfian, uint64_t items)
{
	if (items <= zipfian->items)
		return;
	while (zipfian->items < items)
		zipfian->zeta += 1 / pow((double)++zipfian->items, THETA);
	update_eta(zipfian);
}

/* The exponent 1 / (1 - THETA) is 100, so eight multiplications stand in for pow(). */
static double hundredth_power(double base)
{
	const double second = base * base;
	const double fourth = second * second;
	const double eighth = fourth * fourth;
	const double sixteenth = eighth * eighth;
	const double thirty_second = sixteenth * sixteenth;

	return thirty_second * thirty_second * (thirty_second * fourth);
}

uint64_t zipfian_rank(const struct zipfian *zipfian, double unit)
{
	const double scaled = unit * zipfian->zeta;

	if (scaled < ZETA_OF_TWO)
		return scaled < 1 ? 0 : 1;

	const double share = hundredth_power(zipfian->eta * unit - zipfian->eta + 1);

	return min_u64((uint64_t)((double)zipfian->items * share), zipfian->items - 1);
}
