# Compiler settings for every target of the project. Sources compile in groups, because parsing SystemC's headers
# takes longer than most of our files do; so names in anonymous namespaces must be unique within a target.
function(rnicsim_compile_settings target)
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                           -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. $<$<BOOL:${RNICSIM_WERROR}>:-Werror>)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)
    if(RNICSIM_COVERAGE)
        rnicsim_count_lines(${target})
    endif()
endfunction()

# The files below the current folder that match one of the patterns, but for those of a folder that is built by itself.
function(rnicsim_own_files result)
    file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
    file(GLOB nested RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
    foreach(file IN LISTS nested)
        cmake_path(GET file PARENT_PATH folder)
        list(FILTER files EXCLUDE REGEX "^${folder}/")
    endforeach()
    set(${result} ${files} PARENT_SCOPE)
endfunction()

# rnicsim_layer([INTERNAL] [OPTIMISE level] [USES targets...] [PRIVATE_USES targets...])
#
# Makes the current folder, NAME, the library rnicsim::NAME, whose headers are included as <rnicsim/NAME/...>. Each
# layer has an include root of its own, so a header of a layer that it does not use cannot be found. Only the command
# uses an INTERNAL layer, which is not installed.
function(rnicsim_layer)
    cmake_parse_arguments(PARSE_ARGV 0 arg "INTERNAL" "OPTIMISE" "USES;PRIVATE_USES")
    cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME name)
    set(target rnicsim_${name})
    set(root ${PROJECT_BINARY_DIR}/layers/${name})
    file(MAKE_DIRECTORY ${root}/rnicsim)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/rnicsim/${name} SYMBOLIC)

    rnicsim_own_files(sources *.cpp)
    if(sources)
        set(scope PUBLIC)
        add_library(${target} STATIC ${sources})
        target_link_libraries(${target} PRIVATE ${arg_PRIVATE_USES})
        rnicsim_compile_settings(${target})
        # So that it can go into a shared library, without the cost of calls that something else might take over.
        set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
        target_compile_options(${target} PRIVATE -fno-semantic-interposition)
        if(arg_OPTIMISE)
            target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O${arg_OPTIMISE}>)
        endif()
        set_property(GLOBAL APPEND PROPERTY RNICSIM_LIBRARIES ${target})
    else()
        set(scope INTERFACE)
        add_library(${target} INTERFACE)
    endif()
    add_library(rnicsim::${name} ALIAS ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
    target_compile_features(${target} ${scope} cxx_std_20)
    target_include_directories(${target} ${scope} $<BUILD_INTERFACE:${root}>
                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    target_link_libraries(${target} ${scope} ${arg_USES})
    if(arg_INTERNAL)
        return()
    endif()

    install(TARGETS ${target} EXPORT rnicsim)
    rnicsim_own_files(headers *.hpp *.h)
    foreach(header IN LISTS headers)
        cmake_path(GET header PARENT_PATH folder)
        install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/rnicsim/${name}/${folder})
    endforeach()
endfunction()
