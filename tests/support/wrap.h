/* Standing in for a function that a suite is linked with --wrap for. */
#ifndef TESTS_SUPPORT_WRAP_H
#define TESTS_SUPPORT_WRAP_H

#define REAL(name) real_##name

/* Begins the stand-in's definition. */
#define WRAP(result, name, ...)                                                                    \
	result real_##name(__VA_ARGS__) __asm__("__real_" #name);                                  \
	result wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                  \
	result wrap_##name(__VA_ARGS__)

#endif
