/* How an OpenCL session moves: see worker/move.h.
 *
 *   records.c      what it takes to make each object again
 *   stand_in.c     which devices play the part of those that the program was told of
 *   kernel_uses.c  whether a program's kernels can do there what they have done here
 *   contents.c     the bytes of memory objects
 *   departure.c    the source's side
 *   arrival.c      the target's */
#ifndef OB_WORKER_OPENCL_MOVE_H
#define OB_WORKER_OPENCL_MOVE_H

#include "worker/move.h"
#include "worker/opencl/schedule.h"

/* records.c */

enum { OB_CL_MOST_NEEDS = 3 };

/* Every object but an event has one. */
struct ob_cl_record {
    struct ob_list node;
    struct ob_cl_object *object;
    struct ob_cl_object *needs[OB_CL_MOST_NEEDS]; /* held, or null; any context comes first */
    size_t content_bytes;                         /* 0 unless it has storage of its own */
    bool is_sent;
    size_t size;
    uint8_t creation[]; /* an encoded message */
};

extern struct ob_cl_records {
    struct ob_list all; /* the oldest first, so each follows what it needs */
    uint64_t content_bytes;
    struct ob_buf departed; /* the ids of those that were sent, and have gone since */
} ob_cl_records;

static inline struct ob_cl_record *ob_cl_record_of(struct ob_list *node)
{
    return OB_CONTAINER_OF(node, struct ob_cl_record, node);
}

/* Records whatever the message, which has been served, has made. */
int ob_cl_records_note(const struct ob_message *message);
/* Gives the object the failure that it had at the source. */
void ob_cl_record_fail(struct ob_cl_record *record, cl_int status);
void ob_cl_record_drop(struct ob_cl_record *record);

/* stand_in.c */

void ob_cl_stand_ins_put(void);
int ob_cl_stand_ins_choose(const struct ob_message *devices);
/* Of all of them together. */
uint64_t ob_cl_stand_ins_memory(void);
void ob_cl_clocks_put(void);
int ob_cl_clocks_set(const struct ob_msg_cl_moved_clocks *clocks);
/* Turns a command's times into those that the program should see. */
void ob_cl_clock_adjust(struct ob_cl_device *device, uint64_t *times, uint32_t count);

/* contents.c */

void ob_cl_contents_put(const struct ob_cl_memory *memory);
cl_int ob_cl_contents_read(const struct ob_cl_memory *memory,
                           const struct ob_msg_cl_moved_contents *part, void *data);
int ob_cl_contents_write(const struct ob_msg_cl_moved_contents *part, struct ob_bytes data);
/* Frees what those have used. */
void ob_cl_contents_finish(void);

/* kernel_uses.c */

void ob_cl_kernels_put(const struct ob_cl_program *program);
int ob_cl_kernels_match(const struct ob_msg_cl_moved_kernels *moved);

/* In the files of the objects themselves. These refuse the move if they must. */

int ob_cl_part_restore(const struct ob_msg_cl_moved_part *part);
int ob_cl_svm_restore(const struct ob_msg_cl_allocate *request, uint64_t address);
/* Takes the client to have all that fine-grained memory holds now. */
void ob_cl_svm_take_as_sent(void);
const struct ob_bulk *ob_cl_upload_transfer(const struct ob_cl_object *upload);

/* departure.c and arrival.c: struct ob_mobility's functions. */

void ob_cl_outline(void *state);
bool ob_cl_settle(void *state);
void ob_cl_pack(void *state);
void ob_cl_fetch(void *state, const struct ob_message *record, void *data, size_t size);
void ob_cl_stay(void *state);
int ob_cl_unpack(void *state, const struct ob_message *record, struct ob_bytes data);
bool ob_cl_is_unpacking(void *state);
void ob_cl_arrive(void *state);
/* Takes what a handler would have told the client, while the session is arriving. */
void ob_cl_overhear(const struct ob_message *message);

/* The header of a command, or null for any other message. */
const struct ob_rec_cl_command *ob_cl_command_header(const struct ob_message *message);

#endif
