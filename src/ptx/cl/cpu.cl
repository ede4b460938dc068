/* What the code for a CPU device stands on. There, an address is the host's own. */

/* For calls to the driver. PoCL lists no extension of clang's, so it must be declared first. */
#pragma OPENCL EXTENSION __cl_clang_function_pointers : begin
#pragma OPENCL EXTENSION __cl_clang_function_pointers : end
#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable

#define OUT_OF_LINE static __attribute__((noinline, overloadable))
#define LIKELY(condition) __builtin_expect(condition, 1)
#define NOT_UNROLLED _Pragma("clang loop unroll(disable)")

#define EACH_LANE_OF(mask) \
    for (u32 left = mask, lane; left && (lane = __builtin_ctz(left), true); left &= left - 1)

/* For each type T, T_anywhere may alias anything. */
#define ANYWHERE(T) typedef T T##_anywhere __attribute__((may_alias));
ANYWHERE(u8) ANYWHERE(u16) ANYWHERE(u32) ANYWHERE(u64)
ANYWHERE(s8) ANYWHERE(s16) ANYWHERE(s32) ANYWHERE(s64)
ANYWHERE(f32) ANYWHERE(f64)

#define AT(T, address) (*(global T##_anywhere *)(address))
/* An aligned access of 16 bytes is indivisible on x86-64 with AVX, and on ARMv8.4. */
#define PAIR_AT(address) (*(volatile global ulong2 *)(address))

/* Repeats `update`, which changes `value`, until memory has not changed meanwhile. U is the
 * unsigned type as wide as T. */
#define ATOMICALLY(T, U, address, update)                                                        \
    for (volatile global U *place = (volatile global U *)(address);;) {                          \
        U before = *place;                                                                       \
        T value = AS(before, T);                                                                 \
        update;                                                                                  \
        if (AS(value, U) == before || __sync_bool_compare_and_swap(place, before, AS(value, U))) \
            break;                                                                               \
    }

#define FENCE_BLOCK() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#define FENCE_ACQUIRE_RELEASE() __atomic_thread_fence(__ATOMIC_ACQ_REL)
#define FENCE_SEQUENTIAL() __atomic_thread_fence(__ATOMIC_SEQ_CST)
