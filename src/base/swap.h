/* Exchanges the values of two objects of one type. */
#ifndef OB_BASE_SWAP_H
#define OB_BASE_SWAP_H

#define OB_SWAP(a, b)                \
    do {                             \
        __typeof__(a) swapped = (a); \
        (a) = (b);                   \
        (b) = swapped;               \
    } while (0)

#endif
