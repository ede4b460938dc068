#include "base/text.h"

#include "base/util.h"

#include <stdbool.h>

static bool is_harmless(uint32_t code)
{
    static const struct {
        uint32_t first, last;
    } harmful[] = {
        {0x00, 0x1f},     {0x7f, 0x9f},           /* controls */
        {0x2028, 0x202e}, {0x2066, 0x2069},       /* line breaks, and changes of direction */
        {0xd800, 0xdfff}, {0x110000, UINT32_MAX}, /* not characters */
    };
    for (size_t i = 0; i < OB_COUNT_OF(harmful); i++)
        if (code >= harmful[i].first && code <= harmful[i].last)
            return false;
    return true;
}

/* The length of the harmless character that starts there, or 0. Libraries cannot ask mbrtoc32(),
 * whose encoding is the host program's choice. */
static int measure(const uint8_t *at)
{
    static const uint32_t least[] = {[2] = 0x80, 0x800, 0x10000};
    if (*at < 0x80)
        return is_harmless(*at);
    if (*at < 0xc0 || *at >= 0xf8)
        return 0;
    int length = *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
    uint32_t code = *at & (0x7f >> length);
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    return code >= least[length] && is_harmless(code) ? length : 0;
}

char *ob_text_tame(char *text)
{
    for (char *at = text; *at;) {
        int length = measure((const uint8_t *)at);
        if (length)
            at += length;
        else
            *at++ = '?';
    }
    return text;
}
