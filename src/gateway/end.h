/* Why sessions end. */
#ifndef OB_GATEWAY_END_H
#define OB_GATEWAY_END_H

/* The names are stored in the database, and shown in metrics and by `outboard usage`. */
#define OB_ENDS(X)                                                                     \
    X(UNKNOWN, "unknown")     /* its worker vanished, and no gateway was its parent */ \
    X(LEFT, "left")           /* the program was done with it */                       \
    X(ABANDONED, "abandoned") /* no program ever connected */                          \
    X(EXPIRED, "expired")                                                              \
    X(KILLED, "killed")                                                                \
    X(REVOKED, "revoked")                                                              \
    X(LIMIT, "limit")                                                                  \
    X(CRASHED, "crashed")                                                              \
    X(PROTOCOL, "protocol")                                                            \
    X(FAILED, "failed")

enum ob_end {
#define X(symbol, name) OB_END_##symbol,
    OB_ENDS(X)
#undef X
        OB_END_COUNT
};

static inline const char *ob_end_name(enum ob_end end)
{
#define X(symbol, name) name,
    static const char *const names[] = {OB_ENDS(X)};
#undef X
    return names[end];
}

#endif
