set(texts launch.h cl/meanings.cl cl/cpu.cl cl/blocks.cl cl/lanes.cl cl/memory.cl cl/threads.cl
    cl/checks.cl cl/handover.cl cl/builtins.cl)
list(APPEND texts texture.h cl/texture.cl cl/texture_lanes.cl cl/cpu_texture.cl)
list(APPEND texts arena.h cl/stops.cl cl/group.cl cl/group_texture.cl cl/services.cl cl/direct.cl
     cl/masked.cl)
add_custom_command(OUTPUT texts.c
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/texts.c "-DFILES=${texts}"
            -P embed.cmake
    DEPENDS embed.cmake ${texts} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} VERBATIM)

add_library(ob_ptx STATIC
    pass.c types.c fatbin.c object.c
    lexer.c module.c parser.c parse_location.c parse_operand.c parse_variable.c symbols.c linker.c
    meaning.c build.c lower.c lower_arithmetic.c lower_call.c lower_convert.c lower_memory.c
    lower_barrier.c lower_name.c lower_operand.c lower_stack.c lower_texture.c lower_warp.c
    lower_fragment.c lower_matrix.c lower_video.c
    order.c liveness.c simplify.c origins.c waiting.c
    lockstep.c shape.c divergence.c warp_width.c indexing.c
    program.c print.c resumable.c cpu.c scalar.c uniformity.c group.c direct.c masked.c
    vector.c vector_compute.c vector_handover.c vector_instruction.c vector_memory.c vector_routine.c
    vector_value.c texts.c)
target_link_libraries(ob_ptx PUBLIC ob_base PRIVATE PkgConfig::lz4 PkgConfig::zstd m)
