set(cuda_lists ${PROJECT_BINARY_DIR}/src/cuda/generated)
set(nvml_lists ${PROJECT_BINARY_DIR}/src/nvml/generated)

add_library(ob_doctor STATIC
    calls.c file.c kernels.c libraries.c linkage.c object.c report.c setup.c)
add_dependencies(ob_doctor cuda_call_lists nvml_calls)
target_include_directories(ob_doctor PRIVATE ${cuda_lists} ${nvml_lists})
target_link_libraries(ob_doctor PRIVATE ob_client ob_ptx ob_sandbox cuda_headers PkgConfig::elf)

# `compatibility` rewrites the page, and `compatibility-check` fails unless it is current.
set(command Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/compatibility.py
    ${PROJECT_SOURCE_DIR}/docs/compatibility.md --cuda ${CUDA_INCLUDE_DIR} ${cuda_lists}
    --nvml ${NVML_INCLUDE_DIR} ${nvml_lists} --libraries ${CMAKE_CURRENT_SOURCE_DIR}/libraries.c)
add_custom_target(compatibility COMMAND ${command} VERBATIM)
add_custom_target(compatibility-check COMMAND ${command} --check VERBATIM)
add_dependencies(compatibility cuda_call_lists nvml_calls)
add_dependencies(compatibility-check cuda_call_lists nvml_calls)
