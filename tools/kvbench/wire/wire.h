/* kvbench wire: the transports and the flushes alone, with no store above them. */
#ifndef TOOLS_KVBENCH_WIRE_WIRE_H
#define TOOLS_KVBENCH_WIRE_WIRE_H

/* argv[0] is the word "wire". Returns a status for program_finish. */
int wire_main(int argc, char **argv);

#endif
