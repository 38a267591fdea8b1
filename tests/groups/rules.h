/*
 * Rules of a group, checked on the members' own state after every step. A user would see them
 * broken only if further, rare faults came at just the right moment.
 */
#ifndef TESTS_GROUPS_RULES_H
#define TESTS_GROUPS_RULES_H

void rules_reset(void);
void rules_check(void);

#endif
