find_package(GTest REQUIRED)
include(GoogleTest)

# rnicsim_testbench(NAME [USES targets...])
#
# Builds the current folder's sources into the GoogleTest program NAME_bench and gives each case to CTest.
function(rnicsim_testbench name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES")
    file(GLOB sources CONFIGURE_DEPENDS *.cpp)
    add_executable(${name}_bench ${sources})
    target_link_libraries(${name}_bench PRIVATE ${arg_USES} GTest::gmock)
    target_include_directories(${name}_bench PRIVATE ${PROJECT_SOURCE_DIR}/testbenches)
    rnicsim_compile_settings(${name}_bench)
    # GoogleTest's macros take several times as long to optimise as the cases take to run.
    target_compile_options(${name}_bench PRIVATE -O0)
    gtest_discover_tests(${name}_bench TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                         NO_PRETTY_VALUES PROPERTIES TIMEOUT 120)
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
list(FILTER folders EXCLUDE REGEX "/kit/CMakeLists.txt$") # a library, built with or without the tests
foreach(file IN LISTS folders)
    cmake_path(GET file PARENT_PATH folder)
    add_subdirectory(${folder})
endforeach()
