# With AddressSanitizer, every program of this project that uses SystemC gets what that needs to follow its threads.
string(TOUPPER "CMAKE_CXX_FLAGS_${CMAKE_BUILD_TYPE}" flags_of_type)
if("${CMAKE_CXX_FLAGS} ${${flags_of_type}}" MATCHES "-fsanitize=[^ ]*address" AND rnicsim_systemc_VERSION VERSION_EQUAL 2.3.4)
    add_library(rnicsim_coroutine_stacks OBJECT ${PROJECT_SOURCE_DIR}/testbenches/sanitizers/coroutine_stacks.cpp)
    target_compile_options(rnicsim_coroutine_stacks PRIVATE -Wall -Wextra -fno-sanitize=all)
    target_link_libraries(rnicsim_tlm INTERFACE $<BUILD_INTERFACE:$<TARGET_OBJECTS:rnicsim_coroutine_stacks>>)
endif()
