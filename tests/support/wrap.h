/* Standing in for a function. tests.mk links a suite with --wrap for each that it defines. */
#ifndef TESTS_SUPPORT_WRAP_H
#define TESTS_SUPPORT_WRAP_H

#define REAL(name) real_##name

/* Begins the stand-in's definition. The compiler holds it to the function's own prototype. */
#define WRAP(result, name, ...)                                                                    \
	__typeof__(name) real_##name __asm__("__real_" #name);                                     \
	__typeof__(name) wrap_##name __asm__("__wrap_" #name);                                     \
	result wrap_##name(__VA_ARGS__)

#endif
