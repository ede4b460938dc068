set(descriptions session.protocol opencl.protocol cuda.protocol move.protocol)
file(GLOB generator CONFIGURE_DEPENDS generator/*.py)
set(out ${CMAKE_CURRENT_BINARY_DIR})

add_custom_command(
    OUTPUT ${out}/wire/protocol.h ${out}/wire/protocol.c ${out}/protocol-reference.md
    COMMAND Python3::Interpreter -B -m generator ${out} ${descriptions}
    DEPENDS ${descriptions} ${generator}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} VERBATIM)

add_library(ob_protocol OBJECT ${out}/wire/protocol.c)
target_include_directories(ob_protocol PUBLIC ${out})
target_link_libraries(ob_protocol PUBLIC ob_base)

install(FILES ${out}/protocol-reference.md DESTINATION share/doc/outboard)
