# Installs what find_package(rnicsim) reads, the examples and the manual.
include(CMakePackageConfigHelpers)

# All that `cmake --install` needs, without the tests.
get_property(libraries GLOBAL PROPERTY RNICSIM_LIBRARIES)
add_custom_target(rnicsim_package)
add_dependencies(rnicsim_package rnicsim ${libraries})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rnicsim)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/rnicsim-config-version.cmake COMPATIBILITY SameMajorVersion)
file(RELATIVE_PATH sv_from_package ${CMAKE_INSTALL_FULL_LIBDIR}/cmake/rnicsim ${CMAKE_INSTALL_FULL_DATADIR}/rnicsim/sv)
configure_file(cmake/rnicsim-config.cmake rnicsim-config.cmake @ONLY)
install(EXPORT rnicsim NAMESPACE rnicsim:: FILE rnicsim-targets.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/rnicsim-config.cmake ${PROJECT_BINARY_DIR}/rnicsim-config-version.cmake
        cmake/dependencies.cmake DESTINATION ${package_folder})

install(DIRECTORY examples waves DESTINATION ${CMAKE_INSTALL_DATADIR}/rnicsim USE_SOURCE_PERMISSIONS
        PATTERN build EXCLUDE PATTERN __pycache__ EXCLUDE)
install(FILES docs/rnicsim.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

# The manual is laid out as in the checkout, so that its links hold.
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN rnicsim.1 EXCLUDE)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
foreach(folder IN ITEMS examples waves)
    file(RELATIVE_PATH target ${CMAKE_INSTALL_FULL_DOCDIR} ${CMAKE_INSTALL_FULL_DATADIR}/rnicsim/${folder})
    file(CREATE_LINK ${target} ${PROJECT_BINARY_DIR}/CMakeFiles/${folder} SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/CMakeFiles/${folder} DESTINATION ${CMAKE_INSTALL_DOCDIR})
endforeach()
