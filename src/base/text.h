/* Text that somebody else wrote. */
#ifndef OB_BASE_TEXT_H
#define OB_BASE_TEXT_H

/* Makes it one line of valid UTF-8 that cannot command a terminal or turn its neighbours round:
 * each offending byte becomes '?'. Returns it. */
char *ob_text_tame(char *text);

#endif
