add_subdirectory(opencl)
add_subdirectory(cuda)

add_executable(outboard-worker cache.c control.c devices.c dispatch.c door.c figures.c main.c output.c)
target_sources(outboard-worker PRIVATE quota.c stopwatch.c tally.c)
target_link_libraries(outboard-worker PRIVATE ob_worker_opencl ob_worker_cuda)
target_sources(outboard-worker PRIVATE confinement.c)
target_link_libraries(outboard-worker PRIVATE ob_sandbox)
ob_install(outboard-worker ${OB_SERVER_DIR})
