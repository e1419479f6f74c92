find_library(RNICSIM_IBVERBS ibverbs REQUIRED)

# It needs only libibverbs and the C library, so that it can be copied into a guest or onto another machine.
file(GLOB sources CONFIGURE_DEPENDS verbs_check/*.cpp)
add_executable(verbs-check ${sources})
target_link_libraries(verbs-check PRIVATE ${RNICSIM_IBVERBS})
rnicsim_compile_settings(verbs-check)
target_compile_options(verbs-check PRIVATE -O1 -fno-sanitize=all)
target_link_options(verbs-check PRIVATE -static-libstdc++ -static-libgcc -fno-sanitize=all)

if(NOT TARGET rnicsim_uverbs)
    return()
endif()
find_library(RNICSIM_RDMACM rdmacm REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

file(GLOB sources CONFIGURE_DEPENDS inside/*.cpp)
add_executable(exec_inside ${sources} verbs_check/endpoint.cpp verbs_check/peer.cpp)
target_link_libraries(exec_inside PRIVATE ${RNICSIM_IBVERBS} ${RNICSIM_RDMACM} GTest::gtest_main)
rnicsim_compile_settings(exec_inside)
target_compile_options(exec_inside PRIVATE -O0 -fno-sanitize=all)
target_link_options(exec_inside PRIVATE -fno-sanitize=all)

set(script exec_test.py)
function(rnicsim_exec_test name)
    add_test(NAME exec.${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${name})
    set_tests_properties(exec.${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300 ENVIRONMENT
        "RNICSIM_BUILD=${PROJECT_BINARY_DIR};RNICSIM_PRELOAD=$<TARGET_FILE:rnicsim_uverbs>;CMAKE=${CMAKE_COMMAND}" ${ARGN})
endfunction()

foreach(name IN ITEMS Devices Command Inside VerbsCheck Pingpong Perftest Figures ConnectionManager Debugger Installed
                      RdmaCoreSuite)
    rnicsim_exec_test(${name})
endforeach()
foreach(name IN ITEMS VerbsCheckFull PerftestFull FiguresFull)
    rnicsim_exec_test(${name} LABELS full TIMEOUT 3600)
endforeach()

find_library(RNICSIM_MLX5 mlx5 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS mlx5/*.cpp)
add_executable(mlx5_inside ${sources} verbs_check/endpoint.cpp verbs_check/peer.cpp)
target_link_libraries(mlx5_inside PRIVATE rnicsim::abi ${RNICSIM_IBVERBS} ${RNICSIM_MLX5} GTest::gtest_main)
rnicsim_compile_settings(mlx5_inside)
target_compile_options(mlx5_inside PRIVATE -O0 -fno-sanitize=all)
target_link_options(mlx5_inside PRIVATE -fno-sanitize=all)

set(script mlx5_test.py)
foreach(name IN ITEMS Mlx5 Mlx5Middleware)
    rnicsim_exec_test(${name})
endforeach()
foreach(name IN ITEMS Mlx5Suite Mlx5Full)
    rnicsim_exec_test(${name} LABELS full TIMEOUT 3600)
endforeach()
