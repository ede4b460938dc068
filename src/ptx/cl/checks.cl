/* Checks each of a program's accesses before it happens. The driver knows what has been allocated,
 * and its last few answers are remembered. */

INLINE bool holds(struct ob_span span, u64 address, u32 size)
{
    return address - span.start < span.size && size <= span.size - (address - span.start);
}

OUT_OF_LINE bool may_access(struct block *block, u32 thread, u32 space, u64 address, u32 size,
                            u32 basic_block, u32 instruction, u32 array_offset, u32 array_size)
{
    struct ob_access access = {
        (u64)block->launch, address, basic_block, instruction,
        .shared_memory = {SHARED_BASE + array_offset, array_size},
        .local_memory = {LOCAL_BASE, LOCAL_SIZE}};

    bool is_known = false;
    if (space == SHARED || space == GENERIC)
        is_known |= holds(access.shared_memory, address, size);
    if (space == LOCAL || space == GENERIC)
        is_known |= holds(access.local_memory, address, size);
    for (u32 i = 0; i < KNOWN_SPANS && !is_known && space != SHARED && space != LOCAL; i++)
        is_known = holds(block->known[i], address, size);
    if (is_known && !(address & (size - 1)))
        return true;

    if (!SERVICE(OB_SERVICE_CHECK, (u64)&access, 0, 0, 0, 0))
        return false;
    if (access.allowed.size)
        block->known[block->known_count++ % KNOWN_SPANS] = access.allowed;
    return true;
}

#define ARRAY(offset, size) offset, size
#define ANY_ARRAY \
    0, DYNAMIC_SHARED_SIZE ? DYNAMIC_SHARED_OFFSET + DYNAMIC_SHARED_SIZE : STATIC_SHARED_SIZE

#define CHECK(space, address, size, basic_block, instruction, array)                       \
    if (!may_access(block, thread, space, HOST_ADDRESS(space, address), size, basic_block, \
                    instruction, array))                                                   \
        return TO_TRAP
