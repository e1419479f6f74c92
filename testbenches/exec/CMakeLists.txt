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
find_library(RNICSIM_MLX5 mlx5 REQUIRED)

# Programs that run under `rnicsim exec` are built without sanitizers, as a user's would be.
function(rnicsim_exec_settings target)
    rnicsim_compile_settings(${target})
    target_compile_options(${target} PRIVATE -O0 -fno-sanitize=all)
endfunction()

add_library(exec_endpoints OBJECT verbs_check/endpoint.cpp verbs_check/peer.cpp)
target_compile_features(exec_endpoints PRIVATE cxx_std_20)
rnicsim_exec_settings(exec_endpoints)

function(rnicsim_exec_program name folder)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    add_executable(${name} ${sources})
    target_link_libraries(${name} PRIVATE exec_endpoints rnicsim::abi ${RNICSIM_IBVERBS} ${ARGN})
    rnicsim_exec_settings(${name})
    target_link_options(${name} PRIVATE -fno-sanitize=all)
endfunction()

rnicsim_exec_program(exec_inside inside ${RNICSIM_RDMACM} GTest::gtest_main)
rnicsim_exec_program(mlx5_inside mlx5 ${RNICSIM_MLX5} GTest::gtest_main)
rnicsim_exec_program(exec_helper helper)
rnicsim_exec_program(faulty_program faulty ${RNICSIM_MLX5})
rnicsim_exec_program(unmapping_program unmapping ${RNICSIM_MLX5})

set(script exec_test.py)
set(time_limit 300)
if(RNICSIM_COVERAGE)
    set(time_limit 1500)
endif()
function(rnicsim_exec_test name)
    add_test(NAME exec.${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${name})
    set_tests_properties(exec.${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT ${time_limit} ENVIRONMENT
        "RNICSIM_BUILD=${PROJECT_BINARY_DIR};RNICSIM_PRELOAD=$<TARGET_FILE:rnicsim_uverbs>;CMAKE=${CMAKE_COMMAND}" ${ARGN})
endfunction()

set(script interfaces_test.py)
foreach(name IN ITEMS Ocrdma OcrdmaSuite Ionic EveryPair EachInterface)
    rnicsim_exec_test(${name})
endforeach()
foreach(name IN ITEMS OcrdmaFull IonicFull)
    rnicsim_exec_test(${name} LABELS full TIMEOUT 3600)
endforeach()

set(script exec_test.py)
foreach(name IN ITEMS Devices Command Inside VerbsCheck Pingpong Perftest Figures ConnectionManager Debugger Installed
                      RdmaCoreSuite VerbsBackend)
    rnicsim_exec_test(${name})
endforeach()
foreach(name IN ITEMS VerbsCheckFull PerftestFull FiguresFull)
    rnicsim_exec_test(${name} LABELS full TIMEOUT 3600)
endforeach()

set(script mlx5_test.py)
foreach(name IN ITEMS Mlx5 Mlx5Suite)
    rnicsim_exec_test(${name})
endforeach()
rnicsim_exec_test(Mlx5Full LABELS full TIMEOUT 3600)

set(script agreement_test.py)
rnicsim_exec_test(Agreement)
rnicsim_exec_test(AgreementFull LABELS full TIMEOUT 3600)

set(script rules_test.py)
foreach(name IN ITEMS FaultyPrograms Unmapping Reports Replay)
    rnicsim_exec_test(${name})
endforeach()

add_subdirectory(connections)
add_subdirectory(handover)
add_subdirectory(tools)
add_subdirectory(cluster)
