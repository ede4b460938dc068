/* The client's threads, made to run one at a time, so that an input always does the same. A link
 * has no thread of its own, and that of a move runs only when the program's lets it. */
#ifndef OB_TESTS_TURNS_H
#define OB_TESTS_TURNS_H

#include <stdbool.h>

/* On the program's thread. */
void turns_begin(void);
/* Returns when the mover waits or has ended, or at once if there is none. */
void turns_let_mover_run(void);

bool turns_is_program(void);
bool turns_is_mover(void);

#endif
