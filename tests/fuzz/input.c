#include "input.h"

const struct shape *shape_find(unsigned type)
{
    const struct shape *const *shape = shapes;
    while (*shape && (*shape)->type != type)
        shape++;
    return *shape;
}

bool step_take(struct ob_bytes *input, struct ob_bytes *step)
{
    uint64_t length = input->size >= STEP_HEAD_BYTES ? ob_message_length(input->data) : 0;
    if (length < STEP_HEAD_BYTES || length > input->size)
        return false;
    *step = (struct ob_bytes){input->data, length};
    *input = (struct ob_bytes){(const char *)input->data + length, input->size - length};
    return true;
}

unsigned step_type(struct ob_bytes step)
{
    uint16_t type;
    memcpy(&type, (const char *)step.data + OB_MESSAGE_PREFIX_BYTES, sizeof(type));
    return type;
}

bool step_goes(struct ob_bytes step, int direction)
{
    const struct ob_message_info *info = ob_message_info(step_type(step));
    return info && (int)info->direction == direction;
}

size_t step_begin(struct ob_buf *out, uint16_t type)
{
    size_t start = out->size;
    ob_buf_extend(out, OB_MESSAGE_PREFIX_BYTES);
    ob_buf_append(out, &type, sizeof(type));
    return start;
}

void step_end(struct ob_buf *out, size_t start)
{
    uint32_t size = out->size - start - OB_MESSAGE_PREFIX_BYTES;
    memcpy(out->data + start, &size, sizeof(size));
}
