# programs/ gives the same results on any correct CUDA device, with or without Outboard.
foreach(name textbook solver memory streams calls cooperation)
    ob_cuda_program(cuda_${name} tests/cuda/programs/${name} programs/${name}.cu)
endforeach()
foreach(name arrays textures graphs capture large_copies timing traveller)
    ob_cuda_program(cuda_${name} tests/cuda/programs/${name} programs/${name}.cu)
endforeach()
# Its old-style search path leads to NVIDIA's runtime, whatever LD_LIBRARY_PATH says.
cmake_path(GET CUDART_LIBRARY PARENT_PATH nvidia_libraries)
ob_cuda_program(cuda_solver_shared tests/cuda/programs/solver-shared programs/solver.cu
                -cudart shared -Xlinker --disable-new-dtags -Xlinker -rpath=${nvidia_libraries})

foreach(name driver loading mapping wanderer)
    add_executable(cuda_${name} programs/${name}.c)
    target_link_libraries(cuda_${name} PRIVATE outboard_cuda cuda_headers)
    # Which libcuda.so.1 it gets is up to whoever runs it.
    set_target_properties(cuda_${name} PROPERTIES OUTPUT_NAME ${name} SKIP_BUILD_RPATH ON)
    ob_place(cuda_${name} tests/cuda/programs)
endforeach()
target_compile_definitions(cuda_wanderer PRIVATE _POSIX_C_SOURCE=200809L)

ob_cuda_program(cuda_separate_library tests/cuda/libseparate.a programs/separate_library.cu
                -rdc=true -lib)
ob_cuda_program(cuda_separate tests/cuda/programs/separate programs/separate.cu
                -rdc=true -L${CMAKE_CURRENT_BINARY_DIR} -lseparate)
add_custom_command(OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/programs/separate APPEND
                   DEPENDS cuda_separate_library ${CMAKE_CURRENT_BINARY_DIR}/libseparate.a)

ob_cuda_program(cuda_nested tests/cuda/programs/nested programs/nested.cu -rdc=true)

ob_cuda_program(cuda_managed tests/cuda/programs/managed programs/managed.cu)
ob_cuda_program(cuda_devices tests/cuda/programs/devices programs/devices.cu)

add_executable(window-probe window_probe.c)
target_link_libraries(window-probe PRIVATE ob_worker_cuda_driver)

if(OUTBOARD_BUNDLE)
    return()
endif()

# Compiled once, and linked in each way that a user might.
add_custom_command(OUTPUT scenarios scenarios-shared libscenarios.so
    COMMAND ${NVCC} -c --default-stream per-thread -Xcompiler -fPIC -o scenarios.o
            ${CMAKE_CURRENT_SOURCE_DIR}/scenarios.cu
    COMMAND ${NVCC} -o scenarios scenarios.o
    COMMAND ${NVCC} -cudart shared -o scenarios-shared scenarios.o
    COMMAND ${NVCC} -shared -o libscenarios.so scenarios.o
    DEPENDS scenarios.cu check.h device_array.h programs/raster.h VERBATIM)
add_custom_target(cuda_scenarios ALL DEPENDS scenarios)

add_executable(load-image load_image.c)
target_link_libraries(load-image PRIVATE outboard_cuda ob_base cuda_headers)
find_file(NVRTC_LIBRARY libnvrtc.so.13 PATHS ${nvidia_libraries} NO_DEFAULT_PATH)
if(NVRTC_LIBRARY)
    add_executable(nvrtc nvrtc.c)
    target_link_libraries(nvrtc PRIVATE outboard_cuda cuda_headers ${NVRTC_LIBRARY})
endif()
ob_system_test(cuda_loading test_loading.py)
list(APPEND OB_TEST_ENVIRONMENT NVCC=${NVCC})
ob_system_test(cuda_builds test_builds.py)
ob_system_test(cuda_cmake_project test_cmake_project.py long)

ob_system_test(cuda_memory test_memory.py)

ob_unit_test(cuda_bounds test_bounds.c LIBRARIES ob_wire)
ob_unit_test(cuda_array_bounds test_array_bounds.c LIBRARIES ob_cuda_array ob_wire)
ob_system_test(cuda_textures test_textures.py)
ob_system_test(cuda test_cuda.py)
ob_system_test(cuda_waits test_waits.py)

ob_cuda_program(cuda_graph_scenarios tests/cuda/graph-scenarios graph_scenarios.cu)
ob_system_test(cuda_graphs test_graphs.py)

if(TEST_WHEELS)
    add_subdirectory(outside)
endif()
