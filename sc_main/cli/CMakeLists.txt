find_package(CLI11 REQUIRED)
file(GLOB commands CONFIGURE_DEPENDS *.cpp)
# Runs in every build, and touches its file only when the commit is another.
set(commit_file ${CMAKE_CURRENT_BINARY_DIR}/source_commit.cpp)
add_custom_target(rnicsim_commit BYPRODUCTS ${commit_file} COMMENT "Noting the commit"
                  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${commit_file}
                          -P ${PROJECT_SOURCE_DIR}/cmake/source_commit.cmake VERBATIM)
set_source_files_properties(${commit_file} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(rnicsim ${commands} ${commit_file})
add_dependencies(rnicsim rnicsim_commit)
add_executable(rnicsim::rnicsim ALIAS rnicsim)
target_link_libraries(rnicsim PRIVATE rnicsim::studies rnicsim::check rnicsim::exec rnicsim::qemu rnicsim::verbs
                      CLI11::CLI11)
rnicsim_compile_settings(rnicsim)
target_compile_definitions(rnicsim PRIVATE RNICSIM_VERSION="${PROJECT_VERSION}")
target_compile_options(rnicsim PRIVATE $<$<CONFIG:Release>:-Og>)
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
set_target_properties(rnicsim PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON) # for a SystemC outside the system's folders
install(TARGETS rnicsim EXPORT rnicsim)

set(data ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${RNICSIM_OWN_DATA_FROM_BINDIR})
file(MAKE_DIRECTORY ${data})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/examples ${data}/examples SYMBOLIC)

install(FILES completions/rnicsim.bash RENAME rnicsim DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES completions/rnicsim.zsh RENAME _rnicsim DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
install(FILES completions/rnicsim.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
