// Runs kernels that are plain C, one work-item after another, and prints those with another answer.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tgmath.h>

#include "launch.h"

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

static const struct launch *running;
static size_t position[3];

#define get_global_id(axis) (position[axis] + running->offset[axis])
#define get_local_id(axis) (position[axis] % get_local_size(axis))
#define get_group_id(axis) (position[axis] / get_local_size(axis))
#define get_num_groups(axis) (get_global_size(axis) / get_local_size(axis))
#define get_global_offset(axis) (running->offset[axis])
static size_t get_local_size(int axis) { return running->local[axis]; }
static size_t get_global_size(int axis) { return running->global[axis]; }

#define kernel
#define global
#define constant const
#include "program.cl"
#undef kernel
#undef global
#include "cases.h"

int main(void) {
    for (running = LAUNCHES; running->kernel; running++) {
        void *memory[64];
        for (unsigned at = 0; at < running->argument_count; at++) {
            memory[at] = malloc(running->arguments[at].size);
            memcpy(memory[at], running->arguments[at].bytes, running->arguments[at].size);
        }
        for (position[2] = 0; position[2] < get_global_size(2); position[2]++)
            for (position[1] = 0; position[1] < get_global_size(1); position[1]++)
                for (position[0] = 0; position[0] < get_global_size(0); position[0]++)
                    running->call(memory);
        for (unsigned at = 0; at < running->argument_count; at++) {
            const struct argument *argument = &running->arguments[at];
            if (argument->expected && memcmp(memory[at], argument->expected, argument->size))
                printf("%s\n", running->kernel);
            free(memory[at]);
        }
    }
    return 0;
}
