add_executable(intruder intruder.c)
target_link_libraries(intruder PRIVATE ob_sandbox PkgConfig::opencl)

add_executable(fresh-memory fresh_memory.c)
target_link_libraries(fresh-memory PRIVATE ob_base outboard_cuda cuda_headers PkgConfig::opencl)
set_target_properties(fresh-memory PROPERTIES SKIP_BUILD_RPATH ON)

# Preloaded into a server it is an OpenCL driver, and on its search path it is NVIDIA's.
add_library(careless_driver MODULE careless_driver.c)
target_link_libraries(careless_driver PRIVATE cuda_headers PkgConfig::opencl)
target_link_options(careless_driver PRIVATE LINKER:--no-as-needed)
target_link_libraries(careless_driver PRIVATE outboard-portable)
target_compile_definitions(careless_driver PRIVATE _GNU_SOURCE)
set_target_properties(careless_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
    C_VISIBILITY_PRESET default)
ob_place(careless_driver tests/sandbox/careless)

ob_system_test(sandbox_denials test_denials.py)
ob_system_test(sandbox_settings test_settings.py)
ob_system_test(sandbox_memory test_fresh_memory.py)
