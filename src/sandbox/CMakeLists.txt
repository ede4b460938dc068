# The target's system calls, sorted by name, as lines of CALL(name).
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/calls.c CONTENT "#include <sys/syscall.h>\n")
execute_process(COMMAND ${CMAKE_C_COMPILER} -dM -E ${CMAKE_CURRENT_BINARY_DIR}/calls.c
                OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "define SYS_[a-z0-9_]+" calls "${macros}")
list(SORT calls)
list(TRANSFORM calls REPLACE "define SYS_(.*)" "CALL(\\1)\n")
list(JOIN calls "" calls)
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/system_calls.inc CONTENT "${calls}")

add_library(ob_sandbox STATIC account.c environment.c filter.c grants.c landlock.c sandbox.c view.c
    warden.c)
target_include_directories(ob_sandbox PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ob_sandbox PUBLIC ob_base PRIVATE ob_wire)
