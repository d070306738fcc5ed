# Installs the client for find_package(Freshet) and pkg-config.

include(CMakePackageConfigHelpers)

install(TARGETS freshet_client EXPORT FreshetTargets LIBRARY DESTINATION lib)
# The toolchain's compiler adds its own folder to the search path.
install(CODE [[file(RPATH_SET NEW_RPATH "$ORIGIN/freshet"
  FILE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/$<TARGET_FILE_NAME:freshet_client>")]])
install(DIRECTORY "${CMAKE_CURRENT_LIST_DIR}/include/" DESTINATION include)
install(EXPORT FreshetTargets NAMESPACE Freshet:: FILE FreshetConfig.cmake DESTINATION lib/cmake/Freshet)
write_basic_package_version_file(FreshetConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/FreshetConfigVersion.cmake" DESTINATION lib/cmake/Freshet)
configure_file("${CMAKE_CURRENT_LIST_DIR}/freshet.pc.in" freshet.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/freshet.pc" DESTINATION lib/pkgconfig)
install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" DESTINATION share/freshet)

# The few libraries that it loads have C interfaces, and go in a folder where no other program looks.
# OpenSSL is the system's, which knows the system's authorities and gets its updates.
foreach(name crc32c lz4 utf8_range zstd)
  find_library(${name}_library ${name} REQUIRED)
  file(GLOB versions "${${name}_library}.*")
  install(FILES ${versions} DESTINATION lib/freshet)
endforeach()
