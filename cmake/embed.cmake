# Writes OUTPUT, the table behind embedded_file(), from FILES (paths under ROOT).
set(table "const struct EmbeddedFile { const char *path, *text; } embedded_files[] = {\n")
foreach(path IN LISTS FILES)
    file(READ "${ROOT}/${path}" bytes HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
    string(APPEND table "    {\"${path}\", \"${bytes}\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "${table}    {0, 0}};\n")
