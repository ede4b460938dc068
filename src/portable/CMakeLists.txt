add_library(outboard-portable SHARED
    context.c copy.c device.c error.c event.c fault.c format.c function.c launch.c mapping.c memory.c
    module.c region.c service.c stream.c stream_calls.c variant.c
    array.c family.c jit.c ledger.c link.c memcheck.c observer.c texture.c
    backend.c host.c host_launch.c arena.c arena_copy.c arena_launch.c paging.c
    heap.c space.c transplant.c)
target_link_libraries(outboard-portable PRIVATE ob_cuda_array ob_ptx cuda_headers PkgConfig::opencl m
                      -l:libstdc++.so.6)
# It calls its own cu* functions, never another driver's, and stays loaded because it owns threads.
target_link_options(outboard-portable PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic
                    LINKER:-z,nodelete)
ob_install(outboard-portable ${OB_SERVER_DIR})
