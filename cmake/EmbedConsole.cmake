# A script: writes the source file OUTPUT, which defines ConsoleFiles() as the text files FILES.

set(entries "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  file(READ "${path}" text)
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"server/console.h\"

std::span<const freshet::ConsoleFile> freshet::ConsoleFiles() {
static constexpr ConsoleFile kFiles[] = {
${entries}};
return kFiles;
}
")
