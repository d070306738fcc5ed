# Compiler and linker flags shared by every target.

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition)
# See base/mutex.h.
add_compile_options("$<$<CXX_COMPILER_ID:Clang>:-Wthread-safety>")
# Programs too, so that they share the libraries' precompiled headers.
add_compile_options(-fPIC)
# With a timestamp, ccache could not reuse those.
add_compile_options("$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
if(FRESHET_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

if(FRESHET_SANITIZE)
  add_compile_options(-fsanitize=${FRESHET_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${FRESHET_SANITIZE})
endif()
