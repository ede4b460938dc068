add_library(ob_wire STATIC
    address.c codec.c compression.c identity.c journal.c link.c link_exchange.c link_keeper.c
    link_pump.c link_receive.c link_send.c message.c pace.c piece.c resolve.c ring.c socket.c span.c
    tls.c twin.c wait.c)
target_link_libraries(ob_wire PUBLIC ob_protocol ob_base OpenSSL::SSL PkgConfig::lz4)
target_sources(ob_wire PRIVATE cuda_image.c)

add_library(ob_cuda_array STATIC cuda_array.c)
target_link_libraries(ob_cuda_array PUBLIC ob_base cuda_headers)

add_library(ob_wire_nvml STATIC nvml.c)
target_link_libraries(ob_wire_nvml PUBLIC ob_base nvml_headers)
