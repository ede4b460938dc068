# Every build can compile the fuzzers, for the linters' sake, but only that of scripts/fuzz links
# them.
get_directory_property(descriptions DIRECTORY ${PROJECT_SOURCE_DIR}/protocol DEFINITION descriptions)
list(TRANSFORM descriptions PREPEND ${PROJECT_SOURCE_DIR}/protocol/)
add_custom_command(OUTPUT steps.h shapes.c
    COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/protocol
            $<TARGET_FILE:Python3::Interpreter> -B shapes.py ${CMAKE_CURRENT_BINARY_DIR}
            ${descriptions} steps.protocol
    DEPENDS shapes.py steps.protocol ${descriptions}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} VERBATIM)

add_library(ob_fuzz OBJECT input.c mutate.c target.c trial.c shapes.c steps.h)
target_include_directories(ob_fuzz PUBLIC . ${CMAKE_CURRENT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(ob_fuzz PUBLIC ob_wire)

add_library(ob_fuzz_worker OBJECT worker.c peer.c)
add_library(ob_fuzz_client OBJECT client.c peer.c session_nvml.c turns.c)
add_library(ob_fuzz_gateway OBJECT gateway.c)
target_compile_definitions(ob_fuzz_client PRIVATE
    WORKER_FUZZER="${CMAKE_CURRENT_BINARY_DIR}/worker-fuzz")
foreach(part worker client gateway)
    target_link_libraries(ob_fuzz_${part} PUBLIC ob_fuzz nvml_headers)
endforeach()
if(NOT OUTBOARD_SANITIZE MATCHES fuzzer)
    return()
endif()

execute_process(COMMAND ${CMAKE_C_COMPILER}
    -print-file-name=libclang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR}.a
    OUTPUT_VARIABLE libfuzzer OUTPUT_STRIP_TRAILING_WHITESPACE)

# Only the product's coverage counts.
foreach(harness ob_fuzz ob_fuzz_worker ob_fuzz_client ob_fuzz_gateway ob_stand_ins ob_sessions)
    target_compile_options(${harness} PRIVATE -fno-sanitize=fuzzer-no-link)
endforeach()

# clang leaves the sanitizers' functions for the program to define.
target_link_options(outboard-opencl PRIVATE LINKER:-z,undefs)

function(ob_fuzzer part)
    ob_relink(${part}-fuzz ${ARGN} main ob_message_trace)
    target_link_libraries(${part}-fuzz PRIVATE ob_fuzz ob_fuzz_${part} ${libfuzzer} stdc++)
    # Kernels that randomise many bits may load a PIE where clang 14's AddressSanitizer has its heap.
    target_link_options(${part}-fuzz PRIVATE -no-pie)
    set_target_properties(${part}-fuzz PROPERTIES ENABLE_EXPORTS ON)
endfunction()

ob_fuzzer(worker FROM outboard-worker WRAP ob_link_create ob_thread_start ob_tls_accept ob_tls_connect
    dlopen getrandom _exit)
target_link_libraries(worker-fuzz PRIVATE ob_stand_ins)
target_link_options(worker-fuzz PRIVATE LINKER:--defsym=__real_calloc=calloc
    LINKER:--defsym=__real_mmap64=mmap64)

ob_fuzzer(client FROM outboard-opencl outboard_cuda outboard_nvml
    WRAP ob_link_create ob_link_destroy ob_link_wait ob_session_dial ob_socket_connect
    ob_tls_accept ob_tls_connect ob_thread_start ob_cond_wait pthread_cond_wait nanosleep)
target_link_libraries(client-fuzz PRIVATE ob_sessions)

ob_fuzzer(gateway FROM outboard WRAP ob_path_installed ob_process_start RAND_bytes RAND_priv_bytes)
