# Writes the bytes of INPUT to OUTPUT as the initialiser of a C string. Character constants, unlike numbers, fit a
# plain char whether it is signed or not.
file(READ "${INPUT}" digits HEX)
string(REPEAT "." 32 one_line)
string(REGEX REPLACE "(${one_line})" "\\1\n" digits "${digits}")
string(REGEX REPLACE "([0-9a-f][0-9a-f])" "'\\\\x\\1'," bytes "${digits}")
file(WRITE "${OUTPUT}" "${bytes}0\n")
