set(kernels tests/portable/kernels)

add_library(portable_harness STATIC harness.c)
target_include_directories(portable_harness PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(portable_harness PUBLIC KERNELS="${PROJECT_BINARY_DIR}/${kernels}")
target_link_libraries(portable_harness PUBLIC outboard-portable ob_base cuda_headers
                      PkgConfig::cmocka m)

ob_cuda_program(textbook_kernels ${kernels}/textbook.fatbin textbook.cu -fatbin -lineinfo)
ob_unit_test(portable_textbook test_textbook.c LIBRARIES portable_harness)
add_dependencies(test_portable_textbook textbook_kernels)

ob_unit_test(portable_instructions test_instructions.c LIBRARIES portable_harness)
target_compile_options(test_portable_instructions PRIVATE -frounding-math -ffp-contract=off)
ob_unit_test(portable_matrices test_matrices.c LIBRARIES portable_harness)
ob_unit_test(portable_random test_random.c LIBRARIES portable_harness)
ob_unit_test(portable_accesses test_accesses.c LIBRARIES portable_harness)
ob_unit_test(portable_api test_api.c LIBRARIES portable_harness)

# portable_test_with(EMITTER NAME...): those tests again, with that emitter for every kernel.
function(portable_test_with emitter)
    foreach(name ${ARGN})
        add_test(NAME portable_${name}_${emitter} COMMAND test_portable_${name})
        set_tests_properties(portable_${name}_${emitter} PROPERTIES LABELS unit TIMEOUT 600
            ENVIRONMENT "${OB_TEST_ENVIRONMENT};OUTBOARD_PTX_EMITTER=${emitter}")
    endforeach()
endfunction()

portable_test_with(scalar textbook instructions random)

ob_cuda_program(arena_kernels ${kernels}/arena.fatbin arena.cu -fatbin)
add_executable(test_portable_arena test_arena.c)
target_link_libraries(test_portable_arena PRIVATE portable_harness)
add_dependencies(test_portable_arena arena_kernels)
portable_test_with(direct api arena textbook instructions random)
portable_test_with(masked arena textbook instructions)
set_tests_properties(portable_arena_masked portable_textbook_masked portable_instructions_masked
                     PROPERTIES LABELS "unit;long")

# The same tests at greater length, and on the very different PTX that other options give.
function(portable_long_test name program)
    add_test(NAME portable_${name} COMMAND ${program} ${ARGN})
    set_tests_properties(portable_${name} PROPERTIES LABELS "unit;long" TIMEOUT 1200
        ENVIRONMENT "${OB_TEST_ENVIRONMENT}")
endfunction()

function(portable_textbook_variant name)
    ob_cuda_program(textbook_${name}_kernels ${kernels}/${name}.fatbin textbook.cu -fatbin ${ARGN})
    portable_long_test(textbook_${name} test_portable_textbook
                       ${PROJECT_BINARY_DIR}/${kernels}/${name}.fatbin)
endfunction()

portable_long_test(random_many test_portable_random 7 200)
function(portable_random_with emitter count)
    portable_long_test(random_many_${emitter} test_portable_random 7 ${count})
    set_property(TEST portable_random_many_${emitter} APPEND PROPERTY ENVIRONMENT
                 OUTBOARD_PTX_EMITTER=${emitter})
endfunction()
portable_random_with(scalar 100)
portable_random_with(direct 30)
portable_random_with(masked 8)
portable_textbook_variant(debug -G -arch=compute_75)
portable_textbook_variant(newest -arch=compute_120 -ftz=true -compress-mode=speed)

ob_system_test(portable_libraries test_libraries.py long)
set_property(TEST portable_libraries APPEND PROPERTY ENVIRONMENT NVCC=${NVCC})

ob_cuda_program(portable_faults_program tests/portable/faults faults.cu -lineinfo)
ob_system_test(portable_faults test_faults.py)

ob_unit_test(portable_control test_control.c LIBRARIES portable_harness)
add_executable(test_portable_lockstep test_lockstep.c)
target_link_libraries(test_portable_lockstep PRIVATE portable_harness)
foreach(emitter vector scalar direct)
    portable_test_with(${emitter} lockstep)
endforeach()
set_tests_properties(portable_lockstep_scalar portable_lockstep_direct PROPERTIES LABELS "unit;long")
ob_system_test(portable_control_long test_control_long.py long)
set_property(TEST portable_control_long APPEND PROPERTY ENVIRONMENT NVCC=${NVCC})
ob_cuda_program(portable_primitives tests/portable/primitives primitives.cu)
ob_system_test(portable_any_device test_any_device.py)
ob_system_test(portable_any_device_long test_any_device_long.py long)

foreach(emitter scalar direct masked)
    portable_test_with(${emitter} matrices)
    set_tests_properties(portable_matrices_${emitter} PROPERTIES LABELS "unit;long")
endforeach()

ob_unit_test(portable_processor test_processor.c LIBRARIES portable_harness)
ob_system_test(portable_arm_long test_arm_long.py long)
set_property(TEST portable_arm_long APPEND PROPERTY ENVIRONMENT NVCC=${NVCC})
set_tests_properties(portable_processor PROPERTIES LABELS "unit;long")
