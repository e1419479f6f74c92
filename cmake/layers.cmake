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

# rnicsim_layer(NAME [USES targets...] [PRIVATE_USES targets...] [INSTALL_HEADERS files...] [SOURCES files...])
#
# Makes the current folder the library rnicsim::NAME, whose headers are included as <rnicsim/NAME/...>. Each layer
# has an include root of its own, so a header of a layer that it does not use cannot be found.
function(rnicsim_layer name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;PRIVATE_USES;INSTALL_HEADERS;SOURCES")
    set(target rnicsim_${name})
    set(root ${PROJECT_BINARY_DIR}/layers/${name})
    file(MAKE_DIRECTORY ${root}/rnicsim)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/rnicsim/${name} SYMBOLIC)

    if(NOT arg_SOURCES)
        file(GLOB_RECURSE arg_SOURCES CONFIGURE_DEPENDS *.cpp)
    endif()
    if(arg_SOURCES)
        set(scope PUBLIC)
        add_library(${target} STATIC ${arg_SOURCES})
        target_link_libraries(${target} PRIVATE ${arg_PRIVATE_USES})
        rnicsim_compile_settings(${target})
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

    install(TARGETS ${target} EXPORT rnicsim)
    install(FILES ${arg_INSTALL_HEADERS} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/rnicsim/${name})
endfunction()
