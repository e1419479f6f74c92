# The library decodes x86-64 instructions; elsewhere `rnicsim exec` says that it is missing.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    return()
endif()
find_library(RNICSIM_ZYDIS Zydis REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(rnicsim_uverbs MODULE ${sources})
target_link_libraries(rnicsim_uverbs PRIVATE rnicsim::abi ${RNICSIM_ZYDIS})
rnicsim_compile_settings(rnicsim_uverbs)
# It is loaded into other people's programs, so it brings neither a C++ runtime nor a sanitizer's.
target_compile_options(rnicsim_uverbs PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti;-fno-threadsafe-statics>"
                       -fno-sanitize=all
                       -ftls-model=initial-exec -fvisibility=hidden -U_FORTIFY_SOURCE)
target_link_options(rnicsim_uverbs PRIVATE -fno-sanitize=all LINKER:--as-needed,-z,now,-z,defs)
set_target_properties(rnicsim_uverbs PROPERTIES OUTPUT_NAME rnicsim-uverbs UNITY_BUILD_BATCH_SIZE 0
                      LIBRARY_OUTPUT_DIRECTORY ${RNICSIM_OWN_FILES})
add_dependencies(rnicsim_exec rnicsim_uverbs)
install(TARGETS rnicsim_uverbs LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/rnicsim)
