#include "kv/base/decimal.h"

bool decimal_read(const uint8_t *bytes, size_t length, int64_t *number)
{
	const size_t first = length > 0 && bytes[0] == '-';

	*number = 0;
	if (length == first || (bytes[first] == '0' && length > 1))
		return false;
	for (size_t i = first; i < length; i++) {
		const int digit = bytes[i] - '0';

		if (digit < 0 || digit > 9 || __builtin_mul_overflow(*number, 10, number) ||
		    __builtin_add_overflow(*number, first ? -digit : digit, number))
			return false;
	}
	return true;
}

size_t decimal_write(uint8_t *bytes, int64_t number)
{
	uint64_t magnitude = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
	size_t length = number < 0 ? 2 : 1;

	for (uint64_t rest = magnitude; rest >= 10; rest /= 10)
		length++;
	bytes[0] = '-';
	for (size_t i = length; i > (number < 0); magnitude /= 10)
		bytes[--i] = (uint8_t)('0' + magnitude % 10);
	return length;
}
