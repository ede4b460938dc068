ob_unit_test(opencl_source test_source.c LIBRARIES ob_opencl_source)

# An ordinary OpenCL program, which test_opencl.py runs directly and through Outboard.
add_executable(opencl-checks checks.c checks_bounds.c checks_devices.c checks_events.c
               checks_memory.c checks_moving.c checks_programs.c checks_remote.c checks_svm.c)
target_include_directories(opencl-checks PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(opencl-checks PRIVATE ob_base PkgConfig::opencl PkgConfig::cmocka)

# Programs that have no sanitizer load it too.
add_library(empty-platform MODULE empty_platform.c)
target_compile_options(empty-platform PRIVATE -fno-sanitize=all)
target_link_options(empty-platform PRIVATE -fno-sanitize=all)
target_include_directories(empty-platform SYSTEM PRIVATE
    $<TARGET_PROPERTY:PkgConfig::opencl,INTERFACE_INCLUDE_DIRECTORIES>)
target_include_directories(empty-platform PRIVATE ${PROJECT_SOURCE_DIR}/src)

ob_system_test(opencl test_opencl.py)
ob_system_test(opencl_long test_opencl_long.py long)
