/* Random numbers, and the hash and zipfian distribution exactly as YCSB computes them. */
#ifndef TOOLS_KVBENCH_YCSB_GENERATORS_H
#define TOOLS_KVBENCH_YCSB_GENERATORS_H

#include <stdint.h>

/* SplitMix64: any state will do as a seed. */
struct rng {
	uint64_t state;
};

static inline uint64_t rng_next(struct rng *rng)
{
	uint64_t mixed = rng->state += UINT64_C(0x9e3779b97f4a7c15);

	mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
	return mixed ^ mixed >> 31;
}

/* In [0, 1). */
static inline double rng_unit(struct rng *rng)
{
	return (double)(int64_t)(rng_next(rng) >> 11) * 0x1p-53;
}

/* In [0, bound), without a division. */
static inline uint64_t rng_below(struct rng *rng, uint64_t bound)
{
	return (uint64_t)((__uint128_t)rng_next(rng) * bound >> 64);
}

/* FNV-1a over the number's bytes, then the absolute value of the result read as signed. */
uint64_t ycsb_hash(uint64_t number);

/* Gray et al.'s approximation, with YCSB's constant of 0.99. */
struct zipfian {
	uint64_t items;
	double zeta;
	double eta;
	double eta_numerator;
};

/* Takes time in proportion to `items`, which is at least 1. */
void zipfian_init(struct zipfian *zipfian, uint64_t items);

/* The fixed space of 10^10 + 1 ranks that YCSB scrambles onto the keys. */
void zipfian_init_scrambled(struct zipfian *zipfian);

/* Extends it to `items`, if that is more. */
void zipfian_grow(struct zipfian *zipfian, uint64_t items);

/* The rank, from 0 for the most popular item, that `unit` in [0, 1) stands for. */
uint64_t zipfian_rank(const struct zipfian *zipfian, double unit);

#endif
